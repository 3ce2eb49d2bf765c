from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_shared.text.news import news_of

NEWS = [
    "The county will close its three rural clinics in June, health officials said.",
    "Officials said the clinics lost nurses, and the county cannot pay for more.",
    "Rural patients must travel to the county hospital once the clinics close.",
]


def test_a_short_story_is_read_whole_without_its_byline_links_and_dateline():
    text = f"By Jo Smith\nORLEY (AP) — {NEWS[0]}\nMore from this desk\nSEE THE MAP.\n{NEWS[1]}"
    assert news_of(ArticleIndex(text), 1000) == " ".join(NEWS[:2])


def test_an_anecdote_gives_way_to_the_news_below_it():
    anecdote = ["Ada Quill wakes at dawn to feed her goats.", "Her kettle whistles in the dark."]
    assert news_of(ArticleIndex("\n".join(anecdote + NEWS)), 240) == " ".join(NEWS)


def test_a_live_blog_is_read_from_its_latest_entry():
    entries = [
        "9.05am: The council meets.",
        "11:30 Protesters arrive.",
        "1.15 p.m.\nThe mayor resigns.",
    ]
    for order in (entries, entries[::-1]):
        read = news_of(ArticleIndex("\n".join(order)), 1000)
        assert read == "The mayor resigns.\nProtesters arrive.\nThe council meets."


def test_notes_with_no_full_stops_are_still_read():
    assert (
        news_of(ArticleIndex("clinics to close\nno nurses"), 1000) == "clinics to close no nurses"
    )


def test_a_timeline_or_a_list_of_rates_is_no_live_blog():
    for lines in (["9:05 Call.", "9:30 Fire.", "9:50 Over."], ["3.25 percent is the rate."] * 3):
        assert news_of(ArticleIndex("\n".join(NEWS[:1] + lines)), 1000).startswith(NEWS[0])


def test_a_short_first_word_is_not_a_time_zone():
    text = "0:10 GMT Fire seen.\n0:20 Crews come.\n0:30 Five dead."
    assert news_of(ArticleIndex(text), 1000) == "Five dead.\nCrews come.\nFire seen."
