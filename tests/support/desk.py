"""What an editor does at the desk, for the tests in a browser."""

from playwright.sync_api import expect

from tests.support.processes import until

OTHER = "The mayor said on Tuesday that the city will open a library in the old town in March."
OWN = "Drivers face a detour"


def answer(call, change):
    call.fulfill(json=change(call.request.post_data_json, call.fetch().json()))


def verified(_request, response):
    return response | {"verifier_version": "verifier@1"}


class Desk:
    """One tab of the desk. Its reports are those of its brand."""

    def __init__(self, page, llm, brand=""):
        self.page, self.llm, self.brand = page, llm, brand
        self.article = page.get_by_label("Article", exact=True)
        self.article_id = page.get_by_label("Article id")
        self.brand_field = page.get_by_label("Brand")
        self.slot = page.get_by_role("combobox", name="Slot")
        self.instructions = page.get_by_role("textbox", name="Instructions")
        self.headline = page.get_by_label("Headline to publish")
        self.offered = page.locator("#suggestions .headline")
        self.recorded = page.locator("#recorded .headline")
        self.earlier = page.locator("#earlier .headline")
        self.status = page.locator(".status p:not(:empty)")

    def sign_in(self, token="secret"):
        self.page.goto("/desk")
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.article).to_be_visible()
        self.page.wait_for_load_state()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def restore(self, name="Restore"):
        """By keyboard, since the findings above these buttons may move them during a click."""
        self.button(name).press("Enter")

    def suggest(self, button="Suggest headlines"):
        with self.page.expect_response("**/desk/generate") as answered:
            self.press(button)
        expect(self.status).to_have_count(0)
        return answered.value.request.post_data_json

    def choose(self, text):
        self.page.get_by_role("radio", name=text).check()

    def record(self):
        self.press("Record this headline")
        expect(self.status).to_contain_text("Recorded: ")

    def says(self, words):
        expect(self.status).to_contain_text(words)
        expect(self.status).to_be_in_viewport(ratio=1)

    def rewrite(self, route, change):
        self.page.route(f"**/desk/{route}", lambda call: answer(call, change))

    def hold(self, path):
        """Returns the list that the unanswered calls are put in."""
        held = []
        self.page.route(f"**/{path}", lambda call: held.append(call))
        return held

    def first_of(self, held):
        """Playwright hands over a call only while it is asked for something."""
        until(lambda: self.page.title() and held)
        return held[0]

    def copy(self, field, keys="ControlOrMeta+c"):
        field.select_text()
        field.press(keys)

    def clipboard(self):
        self.page.context.grant_permissions(["clipboard-read"])
        return self.page.evaluate("navigator.clipboard.readText()")

    def get(self, route, slot=""):
        return self.page.request.get(f"/v1/{route}?brand={self.brand}&slot={slot}").json()

    def outcomes(self):
        """Once the generator's events have caught up with the picks."""
        until(lambda: not self.get("picks")["picks_without_generation"])
        overall = self.get("picks")["overall"]
        names = ("as_offered", "edited", "rejected", "unreported")
        return {name: overall[name]["count"] for name in names if overall[name]["count"]}

    def feedback(self, slot=""):
        self.outcomes()
        return self.get("feedback", slot)["feedback"]

    def picks(self):
        return {each["headline"]: each["article_id"] for each in self.feedback()}
