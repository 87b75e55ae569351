"""What a person does on the dashboard, in a real browser against a real server."""

import json
import subprocess
import sys
from base64 import b64encode
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.dashboard.photos import photo, upload
from tests.servers import Server, eventually

pytestmark = pytest.mark.xdist_group("dashboard")
ADMIN = "admin-key-for-tests"
MARKUP = "<img src=x onerror=alert(1)>"
DRAGGED = """bytes => {
    const dragged = new DataTransfer();
    dragged.items.add(new File([Uint8Array.from(bytes)], "photo.png"));
    return dragged;
}"""


def press(page, title):
    page.get_by_role("button", name=title, exact=True).first.click()


def agree(page, verb, saying=""):
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(saying)
    press(dialog, verb)


def history(model):
    lines = model.server.download(f"{model.path}/history?features=false").splitlines()
    return {row["id"]: row["label"] for row in map(json.loads, lines)}


def taught(server, name, count=6, **spec):
    model = server.create(name, learner="perceptron", **spec)
    for id in range(count):
        label = ["cat", "dog"][id % 2]
        model.post(
            "feedback", id=f"pet-{id}", features=[id % 2, 1 - id % 2], label=label, source=f"{label} lover"
        )
    return model


def enter(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("locked") / "store.db", key=ADMIN) as running:
        yield running


def test_from_an_empty_service_to_a_photo_model_and_through_an_outage(visit, tmp_path):
    with Server(tmp_path / "store.db") as server:
        page = visit(server, expected=["net::ERR_CONNECTION", "net::ERR_EMPTY_RESPONSE"])
        page.get_by_role("link", name="Teach a model with photos").click()
        press(page, "Create")
        said, chooser = page.locator(".answer > strong"), page.locator("input[type=file]")
        chooser.set_input_files([upload("ball", seed) for seed in range(3)])
        expect(said).to_have_text("No idea yet")
        page.get_by_label("Give all 3").check()
        page.get_by_label("Class", exact=True).fill("ball")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Drop photos here")).to_be_visible()

        chooser.set_input_files([upload("box", seed) for seed in range(3)])
        expect(said).to_have_text("ball")
        page.keyboard.type("box\n")
        for seed in 1, 2:
            expect(page.get_by_alt_text(f"box-{seed}.png")).to_be_visible()
            press(page, "box")
        expect(page.get_by_text("Drop photos here")).to_be_visible()

        for seed, kind in enumerate(["ball", "box"], 20):
            dropped = page.evaluate_handle(DRAGGED, list(photo(kind, seed)))
            page.locator(".stage").dispatch_event("drop", {"dataTransfer": dropped})
            expect(said).to_have_text(kind)
            press(page, "That's right")
            expect(page.get_by_text("Drop photos here")).to_be_visible()
        assert list(history(server.model("photos")).values()) == [*["ball"] * 3, *["box"] * 3, "ball", "box"]
        assert not [url for url in page.requested if "plotly" in url]

        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("unreachable")
        server.start()
        expect(page.get_by_role("alert")).to_be_hidden()


def test_the_camera_teaches_and_a_file_that_is_no_photo_is_left_out(visit, server, name):
    model = server.create(name, image={})
    page = visit(server, f"models/{name}/teach", expected=["status of 422"])
    page.locator("input[type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": b"text"}
    )
    expect(page.get_by_role("status")).to_contain_text("a.png was left out")
    press(page, "Use the camera")
    expect(page.locator(".answer > strong")).to_have_text("No idea yet")
    page.keyboard.type("green\n")
    expect(page.locator(".answer > strong")).to_have_text("green")
    assert list(history(model).values()) == ["green"]
    track = page.locator("video").evaluate_handle("video => video.srcObject.getTracks()[0]")
    page.get_by_role("link", name="History").click()
    expect(page.locator("td img")).to_be_visible()
    assert track.evaluate("track => track.readyState") == "ended"


def test_review_takes_one_key_an_item_and_undoes(visit, server, name):
    model = taught(server, name)
    before = history(model)
    model.post("predict/batch", features=[[0, 1]] * 5, ids=list("abcde"), metadata=[{"shelf": 7}] * 5)
    page = visit(server, f"models/{name}/review")
    shown = page.locator(".example dd").first
    expect(page.locator(".example")).to_contain_text("shelf7")

    def label(keys):
        id = shown.inner_text()
        page.keyboard.type(keys)
        expect(shown).not_to_have_text(id)
        return id

    first, wrong = label("2"), label("2")
    page.keyboard.press("u")
    expect(shown).to_have_text(wrong)
    assert history(model) == before | {first: "dog"}
    wanted = {first: "dog", label("1"): "cat", label("/fox\n"): "fox"}
    label("s")
    wanted[shown.inner_text()] = "cat"
    page.keyboard.press("Enter")
    expect(page.get_by_text("4 labelled")).to_be_visible()
    assert wanted[wrong] == "cat"
    assert history(model) == before | wanted


def test_history_corrects_retracts_rolls_back_and_merges_after_asking(visit, server, name):
    model = taught(server, name)
    large = 2**62 + 1  # a float would round it
    model.post("feedback", id=large, features=[1, 1], label="fox")
    before = history(model)
    page = visit(server, f"models/{name}/history")
    notice = page.get_by_role("status")

    def row(id):
        return page.get_by_role("row").filter(has=page.get_by_text(str(id), exact=True))

    press(row("pet-0"), "Correct")
    page.get_by_label("The right class").fill("dog")
    agree(page, "Correct", "pet-0 is labelled cat")
    expect(notice).to_have_text("Corrected.")
    expect(row("pet-0")).to_contain_text("dogcorrected")
    press(row(large), "Retract")
    agree(page, "Retract", "1 label of the class fox")
    expect(row(large)).to_have_count(0)
    assert history(model) == {id: label for id, label in before.items() if id != large} | {"pet-0": "dog"}

    version = model.get()["version"]
    press(row("pet-3"), "Roll back to here")
    agree(page, "Cancel", "version 4 takes back")
    assert model.get()["version"] == version
    press(row("pet-3"), "Roll back to here")
    agree(page, "Roll back")
    expect(notice).to_contain_text("Rolled back")
    assert history(model) == dict(list(before.items())[:4])

    press(page, "Merge classes…")
    page.get_by_label("Merge the class").fill("cat")
    page.get_by_label("Into").fill("dog")
    agree(page, "Count the labels")
    agree(page, "Merge", "2 labels from cat to dog")
    expect(notice).to_have_text("Merged.")
    assert set(history(model).values()) == {"dog"}

    press(page, "Retract a source…")
    page.get_by_role("dialog").get_by_label("Source").fill("cat lover")
    agree(page, "Count its labels")
    agree(page, "Retract", "2 labels from cat lover")
    expect(notice).to_have_text("Retracted 2 labels.")
    assert list(history(model)) == ["pet-1", "pet-3"]


def test_the_curve_is_live_and_marks_rollbacks_and_promotions_at_their_label(visit, server, name):
    model = taught(server, name, 10)
    model.post("rollback", to=6)
    model.post("feedback/batch", features=[[0, 1]] * 3, labels=["cat"] * 3)
    page = visit(server, f"models/{name}/history")
    press(page, "Add a challenger…")
    page.get_by_label("Name").fill("rival")
    page.get_by_label("Learner").select_option("logistic")
    agree(page, "Add")
    press(page, "Promote")
    agree(page, "Promote", "rival answers every prediction")
    expect(page.get_by_role("status")).to_have_text("Promoted.")
    assert model.get()["learner"]["type"] == "logistic"

    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".curve .annotation-text")).to_have_text(["rollback", "promotion"])
    model.post("feedback/batch", features=[[0, 1]] * 5, labels=["cat"] * 5)
    expect(
        page.get_by_role("img", name="after 14 labels. A rollback at label 6. A promotion at label 9.")
    ).to_be_visible()

    def polls():
        page.wait_for_timeout(50)  # lets Playwright deliver its events
        return len(page.requested) >= 2

    page.requested.clear()
    eventually(polls)
    assert all("/v1/models?" in url for url in page.requested)


@pytest.mark.parametrize("kind", ["features", "image"])
def test_the_snippets_run_as_they_are(visit, server, name, tmp_path, kind):
    label = 'it\'s "$HOME" \\'
    (tmp_path / "photo.jpg").write_bytes(photo("ball", 0))
    shape = {"image": {}} if kind == "image" else {"dim": 64}
    model = server.create(f"{name}'s", classes=[label, "other"], **shape)
    page = visit(server, f"models/{name}'s/")
    for language, program in {"curl": "sh", "Python": sys.executable}.items():
        press(page, language)
        code = page.locator("pre").inner_text()
        subprocess.run([program, "-c", code], cwd=tmp_path, check=True, capture_output=True, timeout=60)
    assert list(history(model).values()) == [label] * 2


def test_the_form_follows_the_schema_and_the_list_pages(visit, server, name):
    for index in range(26):
        server.create(f"{name}/{index:02}")
    page = visit(server, "new", expected=["status of 422"])
    page.get_by_label("Name", exact=True).fill(f"{name}/made")
    page.get_by_label("Learner").select_option("kernel_perceptron")
    for summary in page.locator("summary:visible").all():
        summary.click()
    page.get_by_label("kernel").last.select_option("chi2")
    page.get_by_label("budget").fill("50")
    page.get_by_label("classes", exact=True).fill('["only"]')
    press(page, "Create")
    expect(page.get_by_role("status")).to_contain_text("at least two classes")
    page.get_by_label("classes", exact=True).fill("[false, true]")
    press(page, "Create")
    expect(page.get_by_role("heading", name="No labels yet")).to_be_visible()
    made = server.model(f"{name}/made").get()
    assert (made["learner"]["kernel"], made["learner"]["budget"], made["classes"]) == (
        "chi2",
        50,
        [False, True],
    )

    page.get_by_role("link", name="Models").click()
    page.get_by_label("Search models").fill(f"{name}/")
    expect(page.locator("a.name")).to_have_text([f"{name}/{index:02}" for index in range(25)])
    press(page, "Next")
    expect(page.locator("a.name")).to_have_text([f"{name}/25", f"{name}/made"])


def test_a_key_is_asked_for_and_decides_the_controls(visit, locked, name):
    model = taught(locked, name)
    model.call("PUT", "challengers/rival", {"learner": "logistic"})
    model.post("predict", features=[1, 0], id="waiting")
    reader, reviewer = (
        locked.call("POST", "/v1/keys", {"permissions": [may]}).body for may in ("read", "feedback")
    )
    page = visit(locked, f"models/{name}/history")
    enter(page, "a-wrong-key")
    expect(page.get_by_text("That key is wrong")).to_be_visible()
    enter(page, ADMIN)
    expect(page.get_by_role("button", name="Promote")).to_be_visible()

    press(page, "Forget key")
    enter(page, reader["key"])
    expect(page.get_by_text("pet-0")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Forget key"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Overview", "History"])
    page.goto("/#/")
    expect(page.get_by_role("main").get_by_role("link")).to_have_text([name])

    press(page, "Forget key")
    enter(page, reviewer["key"])
    page.get_by_label("Model").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_text("waiting", exact=True)).to_be_visible()
    page.keyboard.press("1")
    expect(page.get_by_text("1 labelled")).to_be_visible()
    assert history(model)["waiting"] == "dog"

    page = visit(locked, expected=["status of 401"])
    enter(page, reader["key"])
    expect(page.get_by_text("read-only")).to_be_visible()
    locked.call("DELETE", f"/v1/keys/{reader['id']}")
    expect(page.get_by_text("That key is wrong or was revoked")).to_be_visible()


def test_markup_stays_text_on_every_view_and_fits_a_phone(visit, server):
    model = server.create(MARKUP, learner="perceptron", image={"descriptors": ["intensity"]})
    ball, box = (b64encode(photo(kind, 0)).decode() for kind in ("ball", "box"))
    for id in range(4):
        model.post("feedback", image=box, label="W" * 256)
        model.post("feedback", image=ball, label=MARKUP, id=f"{MARKUP}{id}", source=MARKUP)
    model.post("predict", image=ball, id=MARKUP, metadata={MARKUP: MARKUP})
    model.call("PUT", f"challengers/{quote(MARKUP)}", {"learner": "logistic"})
    page = visit(server, viewport={"width": 360, "height": 740})

    def shows(*places):
        for place in places:
            expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("img[src=x], [onerror]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label("Search models").fill("<img")
    shows("a.name")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".curve .scatterlayer .trace")).to_have_count(3)
    page.locator(".curve .chart").hover()
    press(page, "Python")
    shows(
        "h1",
        "th[scope=row]",
        "th[scope=col]",
        "[data-title=Class]",
        "[data-title=Challenger]",
        "figcaption",
        "pre",
    )
    page.get_by_role("link", name="Teach").click()
    page.locator("input[type=file]").set_input_files(upload("ball", 0))
    shows(".answer > strong", ".ranking", "button")
    page.get_by_role("link", name="Review").click()
    shows("dt", "dd", ".ranking", "button")
    page.get_by_role("link", name="History").click()
    shows(*(f"[data-title={column}]" for column in ("Label", "Source", "Id", "Details", "Challenger")))
    press(page, "Correct")
    shows("dialog strong")


def test_the_files_need_no_key_and_are_kept_under_a_strict_policy(locked):
    def get(path):
        return locked.call("GET", path, headers={"Authorization": ""})

    home = get("/")
    assert (home.status, home.headers["cache-control"]) == (200, "no-cache")
    assert "default-src 'none'" in home.headers["content-security-policy"]
    assert "unsafe" not in home.headers["content-security-policy"]
    folder = "/" + home.body.split('src="')[1].split("main.js")[0]
    assert "immutable" in get(f"{folder}main.js").headers["cache-control"]
    assert get("/dashboard/older/main.js").headers["cache-control"] == "no-store"
    assert "plotly.js v" in get(f"{folder}plotly.min.js").body[:100]
    for other in "missing.js", "..%2Flimits.py", "..%2F..%2Fv1%2Fmodels", "":
        assert get(folder + other).status == 404
    assert get("/v1/access").body == {"key_required": True, "admin": False, "permissions": [], "prefix": ""}
