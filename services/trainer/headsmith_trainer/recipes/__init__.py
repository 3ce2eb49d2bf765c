"""Recipes, which say what to train and how, and the ones that ship with Headsmith."""
