"""The labelling page in a real browser."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect
from tests.fixtures.browsers import get_accessibility_violations
from tests.fixtures.sites import wait_until

from newsjury_annotation.models import Lease, Vote
from newsjury_annotation.services.gold import create_gold_story
from newsjury_annotation.services.projects import save_guidelines

pytestmark = pytest.mark.browser


@pytest.fixture
def project(transactional_db, make_project):
    return make_project(story_count=50)


@pytest.fixture
def open_labelling_page(open_as_member):
    def open_card(project, **options):
        page = open_as_member(project.add_member("ann"), project.get_url("label/"), **options)
        expect(page.locator("#card")).to_be_visible()
        return page

    return open_card


def wait_for_saved_votes(page):
    expect(page.locator("#saving")).to_have_text("saved")
    return list(Vote.objects.order_by("id").values_list("story__key", "label"))


def press_keys(page, keys):
    for key in keys:
        page.keyboard.press(key)


def dispatch_key_down(page, **event):
    page.context.new_cdp_session(page).send("Input.dispatchKeyEvent", {"type": "keyDown", **event})


def test_keyboard_votes_undo_skip_and_comment(project, open_labelling_page):
    page = open_labelling_page(project)
    expect(page.locator("#count")).to_have_text("1 of 50")
    press_keys(page, "11u2")
    press_keys(page, "s")
    expect(page.locator(".vote-controls p:visible")).to_contain_text("Why skip?")
    press_keys(page, "2c")
    page.keyboard.type("up 12%, so 1")
    press_keys(page, ["Enter", "1"])
    expect(page.locator("#count")).to_have_text("5 of 50")
    assert wait_for_saved_votes(page) == [("s1", "positive"), ("s2", "non-positive"), ("s4", "positive")]
    assert Vote.objects.latest("id").comment == "up 12%, so 1"
    assert Lease.objects.get(state="skipped").reason == "round-up"


def test_numpad_and_azerty_keys_vote_and_key_repeat_is_ignored(project, open_labelling_page):
    page = open_labelling_page(project)
    page.keyboard.press("Numpad1")
    dispatch_key_down(page, key="é", code="Digit2")
    for _ in range(5):
        page.keyboard.down("1")
    page.keyboard.up("1")
    page.get_by_role("button", name="non-positive").dblclick()
    assert wait_for_saved_votes(page) == [
        ("s1", "positive"),
        ("s2", "non-positive"),
        ("s3", "positive"),
        ("s4", "non-positive"),
    ]


def test_conflicting_vote_from_second_tab_is_rejected(project, open_labelling_page):
    first = open_labelling_page(project)
    second = first.context.new_page()
    second.goto(first.url)
    expect(second.locator("#text")).to_have_text("Story s1")
    first.keyboard.press("1")
    wait_for_saved_votes(first)
    second.keyboard.press("2")
    expect(second.locator("#problem")).to_contain_text("already voted positive")
    expect(second.locator("#text")).to_have_text("Story s2")
    assert wait_for_saved_votes(second) == [("s1", "positive")]


def test_offline_votes_survive_page_reload(project, open_labelling_page):
    page = open_labelling_page(project)
    press_keys(page, "1" * 29)
    wait_for_saved_votes(page)
    page.context.set_offline(True)
    press_keys(page, "2" * 5)
    expect(page.locator("#saving")).to_have_text("offline")
    expect(page.locator("#count")).to_have_text("35 of 50")
    new_tab, url = page.context.new_page(), page.url
    page.close()
    new_tab.context.set_offline(False)
    new_tab.goto(url)
    expect(new_tab.locator("#count")).to_have_text("35 of 50")
    press_keys(new_tab, "1" * 16)
    expect(new_tab.get_by_role("button", name="Next batch")).to_be_visible()
    assert [label for _, label in wait_for_saved_votes(new_tab)] == ["positive"] * 29 + ["non-positive"] * 5 + [
        "positive"
    ] * 16


def test_queued_votes_survive_session_expiry(project, open_labelling_page):
    user = project.add_member("ann").user
    user.set_password("correct-horse-7")
    user.save()
    page = open_labelling_page(project)
    press_keys(page, "1" * 29)
    wait_for_saved_votes(page)
    Session.objects.all().delete()
    press_keys(page, "22")
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Username").fill("ann")
    page.get_by_label("Password").fill("correct-horse-7")
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#count")).to_have_text("32 of 50")
    assert len(wait_for_saved_votes(page)) == 31


def test_rest_countdown_survives_reload(project, open_labelling_page):
    project.set_group(batch_size=2, rest=timedelta(minutes=10))
    page = open_labelling_page(project)
    press_keys(page, "12")
    expect(page.locator("#countdown")).to_contain_text("9:")
    press_keys(page, "u1")
    assert wait_for_saved_votes(page) == [("s1", "positive"), ("s2", "positive")]
    page.reload()
    expect(page.get_by_role("heading", name="Time for a rest")).to_be_visible()
    assert get_accessibility_violations(page) == []
    project.set_group(rest=timedelta(seconds=2))
    page.reload()
    expect(page.locator("#next:visible, #card:visible")).to_be_visible()


def test_guidelines_are_shown_first_and_after_each_change(project, open_as_member):
    project.set_group(batch_size=1)
    save_guidelines(project.project, "Think of the shareholders.")
    create_gold_story(project.project, "Costs fall", "", "", "positive", "Lower costs are good.", practice=True)
    page = open_as_member(project.add_member("ann"), project.get_url("label/"))
    expect(page.get_by_text("Lower costs are good.")).to_be_hidden()
    page.get_by_role("button", name="non-positive").click()
    expect(page.get_by_role("status")).to_contain_text("Not quite. The answer is “positive”. Lower costs are good.")
    assert get_accessibility_violations(page) == []
    page.get_by_role("button", name="Start labelling").click()
    page.get_by_role("button", name="positive", exact=True).click()
    save_guidelines(project.project, "Think of the bondholders.")
    page.get_by_role("button", name="Next batch").click()
    expect(page.get_by_text("The guidelines have changed")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_mobile_page_escapes_markup_and_highlights_company(transactional_db, make_project, open_labelling_page, scheme):
    project = make_project(story_count=2)
    project.project.companies.create(symbol="A.B", name="Acme (UK)")
    headline = "<script>alert(1)</script> =1+1 Acme (UK) and AxB"
    type(project.get_story("s1")).objects.filter(key="s1").update(headline=headline, text="Long. " * 900, symbol="A.B")
    page = open_labelling_page(
        project, viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True, color_scheme=scheme
    )
    expect(page.locator("#headline")).to_have_text(headline)
    expect(page.locator("#headline mark")).to_have_text(["Acme (UK)"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert get_accessibility_violations(page) == []
    button = page.get_by_role("button", name="non-positive")
    expect(button).to_be_in_viewport()
    button.tap()
    assert wait_for_saved_votes(page) == [("s1", "non-positive")]


def test_probability_vote_by_key_or_exact_value(project, open_labelling_page):
    project.update_fields(asks_probability=True)
    page = open_labelling_page(project)
    page.keyboard.press("7")
    page.get_by_label("Or exactly").fill("12.5")
    page.keyboard.press("Enter")
    wait_for_saved_votes(page)
    assert project.export_table("votes")["probability"].tolist() == ["0.7", "0.125"]


def test_multiclass_probabilities_must_sum_to_one(transactional_db, make_project, open_labelling_page):
    project = make_project(story_count=2, labels="up,flat,down")
    project.update_fields(asks_probability=True)
    page = open_labelling_page(project)
    for down in ("10", "40"):
        page.get_by_label("up").fill("60")
        page.get_by_label("down").fill(down)
        page.keyboard.press("Enter")
    wait_for_saved_votes(page)
    assert Vote.objects.get().probabilities == [0.6, 0, 0.4]


def test_each_of_twenty_labels_has_a_key(transactional_db, make_project, open_labelling_page):
    page = open_labelling_page(make_project(story_count=3, labels=[f"kind-{index}" for index in range(1, 21)]))
    press_keys(page, "0ak")
    assert [label for _, label in wait_for_saved_votes(page)] == ["kind-10", "kind-11", "kind-20"]


def test_live_story_shows_countdown_chart_and_notification(
    transactional_db, make_project, open_as_member, advance_clock
):
    project = make_project(live=True)
    project.update_fields(shows_prices=True)
    now = advance_clock().replace(microsecond=0)
    bars = [f"A,{(now + timedelta(minutes=offset)).isoformat()},{100 + offset}" for offset in (-3, -2, -1, 30)]
    # An import refuses prices from the future, so the last bar is stored with the clock ahead.
    advance_clock(minutes=30)
    project.import_table("prices", "\n".join(["symbol,timestamp,close", *bars]))
    advance_clock(minutes=-30)
    page = open_as_member(project.add_member("ann"), project.get_url("label/"))
    expect(page.get_by_role("heading", name="Waiting for news")).to_be_visible()
    # Headless Chromium shows no notifications, and its page always has the focus.
    page.evaluate(
        """() => { document.hasFocus = () => false;
        window.Notification = class {
            static permission = "granted";
            constructor(_, { body }) { window.notificationBody = body }
        } }"""
    )
    project.import_table("stories", "id,text,symbol\nn1,Fresh news,A")
    expect(page.locator("#deadline")).to_contain_text("closes in 14:")
    assert len(page.locator("polyline").get_attribute("points").split()) == 3
    assert page.evaluate("window.notificationBody") == "Fresh news"
    page.keyboard.press("1")
    assert wait_until(Vote.objects.first).status == "counted"


def test_admin_pages_have_no_accessibility_violations(project, open_as_member):
    project.create_api_client("ann").vote_on_batch()
    admin = project.add_member("boss", "admin")
    page = open_as_member(admin, project.get_url())
    paths = [
        "",
        "stories/",
        f"stories/{project.get_story('s1').pk}/",
        "people/",
        f"people/{admin.voter_id}/",
        "groups/",
    ]
    for path in [
        *paths,
        f"groups/{project.set_group().pk}/",
        "instructions/",
        "gold/",
        "sample/",
        "review/",
        "settings/",
    ]:
        page.goto(project.get_url(path))
        assert (path, get_accessibility_violations(page)) == (path, [])


def test_undo_restores_the_comment_and_a_draft_stays_with_its_story(project, open_labelling_page):
    page = open_labelling_page(project)
    for comment, keys in (("about s1", ["Enter", "1"]), ("about s2", ["Enter", "u"])):
        press_keys(page, "c")
        page.keyboard.type(comment)
        press_keys(page, keys)
    expect(page.locator("#comment")).to_have_value("about s1")
    press_keys(page, "211")
    wait_for_saved_votes(page)
    comments = dict(Vote.objects.values_list("story__key", "comment"))
    assert comments == {"s1": "about s1", "s2": "about s2", "s3": ""}


def test_mobile_page_with_twelve_labels_keeps_story_visible(transactional_db, make_project, open_labelling_page):
    project = make_project(story_count=3, labels=[f"topic-{index}" for index in range(12)])
    type(project.get_story("s1")).objects.update(text="A sentence of the story. " * 25)
    page = open_labelling_page(project, viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True)
    story_box, controls_box = (page.locator(selector).bounding_box() for selector in ("#story", ".vote-controls"))
    assert story_box["y"] + story_box["height"] <= controls_box["y"] + 1
    tapped, untouched = (page.get_by_role("button", name=f"topic-{index}") for index in (4, 5))
    tapped.tap()
    expect(page.locator("#count")).to_have_text("2 of 3")
    tapped.hover()
    get_background = "button => getComputedStyle(button).backgroundColor"
    assert tapped.evaluate(get_background) == untouched.evaluate(get_background)
    buttons = page.locator(".vote-controls button:visible").all()
    assert len(buttons) == 15
    assert min(min(button.bounding_box()[side] for side in ("width", "height")) for button in buttons) >= 44
