"""A CMS's two calls, with only headsmith-client: python cms.py HOST:PORT < article.txt"""

import os
import sys

from headsmith_shared.client import Article, Client

with Client(sys.argv[1], token=os.environ.get("HEADSMITH_TOKEN")) as client:
    article = Article(id="a-17", body=sys.stdin.read())
    answer = client.generate(article, count=1, slots=["web", "seo", "push"])
    for suggestion in answer.suggestions:  # An editor would choose among several for each slot.
        print(f"{suggestion.slot}: {suggestion.text}")
        client.record_pick(answer.generation_id, suggestion_id=suggestion.id, slot=suggestion.slot)
