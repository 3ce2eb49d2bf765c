"""What editors did with the suggestions. Nothing here touches the database."""
