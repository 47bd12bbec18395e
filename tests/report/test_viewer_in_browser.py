"""The page in Chromium, worked by real keys and clicks."""

import pytest

from benchmarks.browser import CHROMIUM, browser
from parl_apps import api
from tests.report.viewed import MARKUP, Attentive, Lamp, take_of, untrained

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def one_tab():
    with browser() as tab:
        yield tab


@pytest.fixture
def tab(one_tab):
    yield one_tab
    assert not one_tab.heard("Runtime.exceptionThrown") + one_tab.heard("Log.entryAdded")
    asked = [event["request"]["url"] for event in one_tab.heard("Network.requestWillBeSent")]
    assert [url[:5] for url in asked if not url.startswith("data:")] == ["file:"]
    assert not text(one_tab, "#problem")


@pytest.fixture(scope="module")
def battle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("<b>&")
    untrained(file := folder / "<i>mine.safetensors", "qmix", "battle:3m", model=Attentive)
    return api.replay(file, beside="zoo:3m", episodes=2, output=folder / "a.html", trust_code=True)


def text(tab, selector):
    return tab.value(f"document.querySelector({selector!r}).innerText")


def click(tab, place):
    x, y = tab.value(place)
    for kind in ("mousePressed", "mouseReleased"):
        tab.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)


def test_keys_lead_to_an_agents_values_and_its_share(tab, battle):
    tab.open(battle)
    tab.press("e", "ArrowRight", shift=True)
    tab.press("ArrowLeft", "u", "u")
    take, details = take_of(battle, 0, 1), text(tab, ".details")
    assert text(tab, "#clock").startswith("step 9 of")
    assert details.startswith("marine 2")
    assert f"stop\t{take['score'][9, 2, 1]:.4f}" in details.replace(" ✓", "")
    assert f"Its choice: {details.partition(' ✓')[0].splitlines()[-1]}." in details
    assert f"Its share is {take['part'][9, 2]:.4g}" in details
    assert f"team's value {take['team'][9]:.4g}" in text(tab, ".readout")
    assert "marine 0\t1\t\nmarine 1\t0" in details  # it attends to the next agent
    assert "not numbers: huge" in text(tab, ".about")
    assert "no mixer or critic" in text(tab, ".panel + .panel .about")
    tab.press("End")
    assert "The episode is over" in text(tab, ".panel + .panel .status")


def test_it_plays_and_a_click_picks_a_unit(tab, battle):
    tab.open(battle)
    inside = "(({ left, top }, [x, y]) => [left + x, top + y])(%s.getBoundingClientRect(), %s)"
    click(tab, inside % ("panels[0].field.canvas", "panels[0].field.places[1]"))
    assert text(tab, "[aria-pressed=true]").startswith("marine 1")
    tab.value("panels[0].buttons[2].scrollIntoView()")
    click(tab, inside % ("panels[0].buttons[2]", "[5, 5]"))
    assert text(tab, "[aria-pressed=true]").startswith("marine 2")
    tab.press("+", "+", "+", "+", " ")
    assert tab.value("[byId('speed').value, state.playing !== false || state.time > 0]") == ["8", True]
    tab.value("new Promise((done) => setInterval(() => state.time > 2 && done(), 10))")
    tab.press("Home")
    assert (text(tab, "#play"), text(tab, "#clock")[:7]) == ("Play", "step 0 ")


def test_names_stay_text_and_a_narrow_window_holds_it_all(tab, battle):
    tab.open(battle, width=320)
    assert text(tab, ".name").endswith("<i>mine.safetensors")
    assert f"{MARKUP} [3, 3]" in text(tab, ".details")
    assert tab.value("document.querySelectorAll('img, b, i').length") == 0
    assert tab.value("document.documentElement.scrollWidth") <= 320
    assert "simulator (not StarCraft II)" in text(tab, "header")
    assert "against the stock AI" in text(tab, "header")
    assert tab.value("document.querySelector('[http-equiv]').content").startswith("default-src 'none';")


@pytest.mark.parametrize(("game", "words"), [("tennis", "jump"), ("paddle", "ball speed x")])
def test_the_small_games_get_the_same_page(tab, tmp_path, game, words):
    tab.open(api.replay("heuristic", env=game, episodes=1, max_episode_steps=9, output=tmp_path / "a.html"))
    tab.press("ArrowRight")
    assert words in text(tab, ".details")
    assert text(tab, ".outcome").startswith("score" if game == "tennis" else "return")


def test_a_table_keeps_its_place_and_the_focus_from_step_to_step(tab, tmp_path):
    path = api.replay("heuristic", env="tennis", episodes=1, max_episode_steps=3, output=tmp_path / "a.html")
    tab.open(path, width=320)
    table = "[...document.querySelectorAll('.table')].at(-1)"
    tab.value(f"{table}.focus(), {table}.scrollTo(9, 0)")
    tab.press("u")
    assert tab.value(f"[{table}.scrollLeft, {table} === document.activeElement]") == [9, True]


def test_rivals_are_told_apart(tab, tmp_path):
    game = {"env": "battle:3m", "opponent": "rival", "episodes": 1, "max_episode_steps": 3}
    tab.open(api.replay("random", output=tmp_path / "a.html", **game))
    assert "blue return 0, red return 0" in text(tab, ".outcome")
    assert text(tab, ".status") == "Alive: 3 of 3 blue, 3 of 3 red."
    assert "said of blue" in text(tab, "header")
    assert tab.value("panels[0].buttons.every(({ firstChild: x }) => x.scrollWidth <= x.clientWidth)")


def test_another_game_shows_its_frames(tab, tmp_path):
    tab.open(api.replay("random", env=Lamp, show=1, output=tmp_path / "a.html"))
    tab.press("End")
    red, _, blue, _ = tab.value(
        """new Promise((done) => setInterval(() => {
            const field = document.querySelector(".field");
            // A copy, since the browser warns when one canvas is read twice.
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(field, -field.width / 2, -field.height / 2);
            const pixel = copy.getImageData(0, 0, 1, 1).data;
            if (pixel[0] > 100) done([...pixel]);
        }, 10))"""
    )
    assert (red, blue) == pytest.approx((200, 200), abs=8)
