"""The viewer's decisions, each a version of the lake, and who may reach it."""

import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers
from browser import Page
from harness import Lake, wait_for
from pages import add_bad_shot, add_shot, click_pixel, column, shown_frame
from selenium.webdriver import Keys
from servers import Viewer


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("decisions"))
    add_shot(lake, "shot")
    add_shot(lake, "other", "--seed=2")
    return lake


@pytest.fixture
def shots(lake, original):
    shutil.copytree(original.path, lake.path)
    return lake


def setting(lake, name):
    return lake.sql("SELECT * FROM videos WHERE video = 'shot'")[0].get(name)


def fragments(lake):
    return lake.value("SELECT fragments FROM shots WHERE video = 'shot'")


def rejected(lake):
    return lake.values("SELECT track FROM tracks WHERE video = 'shot' AND status = 'rejected' ORDER BY track")


def assert_saved(page, lake, version):
    assert lake.version() == version and page.text("#version") == f"Lake version {version}"
    count = fragments(lake)
    assert page.text("#shot-fragments") == ("" if count is None else f"{count} fragments")


def test_decisions_that_outrun_the_server_apply_to_what_was_meant(view, shots):
    first, second = shots.values("SELECT track FROM fragments WHERE video = 'shot' ORDER BY track LIMIT 2")
    page = view(shots, screen="frames", video="shot", frame=15, object=first)
    steps = [
        f"view.set({{ object: {second} }})",
        "byId('reject').click()",
        *(step for frame in [3, 9] for step in [f"view.set({{ frame: {frame} }})", "byId('exclude-here').click()"]),
        "byId('window_end').focus()",
        "document.execCommand('insertText', false, '2')",
    ]
    # Only microtasks run between the steps, so no answer comes in between.
    page.driver.execute_script(f"return (async () => {{ {'; await 0; '.join(steps)} }})()")
    page.settle()
    assert (setting(shots, "exclude_frames"), setting(shots, "window_end"), rejected(shots)) == ("3,9", None, [])
    page.type("5", Keys.ENTER)
    assert setting(shots, "window_end") == 25

    undo = "byId('stage').dispatchEvent(new KeyboardEvent('keydown', { key: 'z', ctrlKey: true, bubbles: true }));"
    page.driver.execute_script(undo * 2)
    page.settle()
    assert (setting(shots, "exclude_frames"), setting(shots, "window_end")) == ("3,9", None)
    assert "undo" in page.text("#notice")


def test_a_region_is_drawn_with_the_pointer_or_the_keyboard(view, shots):
    version = shots.version()
    page = view(shots, screen="frames", video="shot", frame=15)
    whole = fragments(shots)
    page.click("#draw-roi")
    for corner in [(20, 30), (600, 10), (5, 5), (620, 150), (10, 140)]:
        click_pixel(page, corner[0] - 0.5, corner[1] - 0.5)
        if corner == (5, 5):
            page.type(Keys.BACKSPACE)
    page.click("#draw-roi")
    assert setting(shots, "roi") == "20,30 600,10 620,150 10,140" and fragments(shots) < whole
    assert_saved(page, shots, version + 1)
    assert "not measured" in page.texts("#legend li")

    page.press("#stage", "d")
    page.type(Keys.ENTER, Keys.SHIFT + Keys.ARROW_RIGHT * 4 + Keys.ARROW_UP * 2, Keys.ENTER, "d")
    x, y, width, height = map(int, setting(shots, "roi").split(","))
    assert (x, y + height) == (320, 152) and width == pytest.approx(2 * height, abs=1)
    page.fill("#roi", "0,0,9000,10")
    assert "beyond the frame" in page.text("#notice")
    page.press("#stage", Keys.CONTROL + "z")
    page.press("#stage", Keys.CONTROL + "z")
    assert setting(shots, "roi") is None and fragments(shots) == whole
    assert_saved(page, shots, version + 4)


def test_the_window_and_single_frames(view, shots):
    page = view(shots, screen="frames", video="shot", frame=5)
    page.press("#stage", "[")
    page.fill("#window_end", "20")
    page.press("#stage", Keys.PAGE_DOWN)
    page.click("#exclude-here")
    assert page.texts("#caption .badge") == ["excluded"]
    assert [setting(shots, name) for name in ["window_start", "window_end", "exclude_frames"]] == [5, 20, "15"]
    assert shots.value("SELECT used_frames FROM shots WHERE video = 'shot'") == 15
    page.fill("#window_end", "")
    assert setting(shots, "window_end") is None
    assert_saved(page, shots, shots.version())


def test_a_track_is_rejected_and_restored(view, shots):
    version = shots.version()
    page = view(shots, screen="frames", video="shot", frame=15)
    before = fragments(shots)
    tracks = []
    for _ in range(2):
        page.press("#stage", "n")
        tracks.append(int(re.search(r"\d+", page.text("#inspector h3"))[0]))
        page.type("r")
        assert page.text("#inspector .status") == "rejected"
    assert rejected(shots) == sorted(tracks) and fragments(shots) == before - 2
    assert_saved(page, shots, version + 2)
    page.click("#reject")
    assert rejected(shots) == tracks[:1]
    page.click("#undo")
    assert rejected(shots) == sorted(tracks)
    assert "in 'shot', reject the track at " in shots.run("history").stdout


def test_a_shot_is_left_out_and_a_bad_one_is_accepted(view, shots):
    add_bad_shot(shots)
    page = view(shots, screen="frames", video="shot")
    page.click("#leave-out")
    result = shots.run("sql", "SELECT DISTINCT video FROM fragments", "--format=csv")
    assert result.stdout.split() == ["video", "other"] and "'shot' is left out" in result.stderr
    assert_saved(page, shots, shots.version())
    page.choose("#video", "dense")
    page.click("#accept")
    assert shots.rows("SELECT quality, left_out, accepted FROM shots ORDER BY video") == [
        ("bad", False, True),
        ("good", False, None),
        ("good", True, False),
    ]
    page.click("#go-distributions")
    assert page.texts("#omitted li") == ["shot: left out by a decision."]
    assert column(page, "fragments", "groups") == [f"{shots.value('SELECT count(*) FROM fragments'):,}"]
    page.click("#go-shots")
    assert column(page, "quality") == ["bad, accepted", "good", "left out"]


def test_two_tabs_lose_nothing_and_a_restart_keeps_every_decision(view, shots, driver):
    page = view(shots, screen="frames", video="shot", frame=15, object=3)
    first = driver.current_window_handle
    driver.switch_to.new_window("tab")
    second = driver.current_window_handle
    Page(driver, page.viewer.address(screen="frames", video="shot", frame=15, object=7))

    def in_tab(tab, action, *arguments):
        driver.switch_to.window(tab)
        action(*arguments)

    in_tab(first, page.click, "#reject")
    in_tab(second, page.click, "#reject")
    assert rejected(shots) == [3, 7]
    in_tab(first, page.fill, "#window_end", "25")
    in_tab(second, page.fill, "#window_end", "20")
    assert "the window_end of 'shot' has been set to 25 meanwhile" in page.text("#notice")
    assert page.one("#window_end").get_property("value") == "25" and setting(shots, "window_end") == 25
    driver.close()
    driver.switch_to.window(first)

    page.viewer.process.kill()
    page.click("#leave-out")
    assert "The viewer has stopped" in page.text("#notice")
    page = view(shots, screen="history")
    version = shots.version()
    assert len(page.all("#history tbody button")) == 3
    page.click(f"#undo-{version - 2}")
    assert rejected(shots) == [7] and setting(shots, "window_end") == 25


def test_decisions_from_many_clients_at_once_all_land(shots):
    version = shots.version()
    anchors = shots.values("SELECT anchor FROM fragments WHERE video = 'shot' ORDER BY track LIMIT 8")
    with Viewer(shots) as one, Viewer(shots) as another, ThreadPoolExecutor(8) as threads:

        def reject(number):
            settings = {"reject_tracks": anchors[number]}
            return [one, another][number % 2].call("decide", version=version, video="shot", settings=settings)

        replies = list(threads.map(reject, range(8)))
        assert sorted(json.loads(body)["version"] for _, body in replies) == list(range(version + 1, version + 9))
        assert one.call("decide", version=version, video="shot", settings={"mm_per_px": "5"})[0] == 422
        assert b"not a decision" in one.call("undo", version=version)[1]
    assert sorted(setting(shots, "reject_tracks").split()) == sorted(anchors) and len(rejected(shots)) == 8


def test_a_decision_that_a_jobs_sheet_would_overwrite_is_refused(shots):
    (shots.folder / "incoming").mkdir()
    (shots.folder / "sheet.csv").write_text("video,window_end\nshot,20\n")
    (shots.folder / "job.toml").write_text('[[ingest]]\nfrom = "incoming"\nsheet = "sheet.csv"\ncampaign = "a"\n')
    shots.run("set", "--video=shot", "campaign=a")
    shots.run("run", "job.toml")
    with Viewer(shots) as viewer:
        replies = [
            viewer.call("decide", version=shots.version(), video="shot", settings={name: "9"})
            for name in ["window_end", "window_start"]
        ]
    shots.run("run", "job.toml")
    assert b"change the sheet" in replies[0][1] and replies[1][0] == 200
    assert [setting(shots, name) for name in ["window_start", "window_end"]] == [9, 20]


def test_a_newer_version_is_offered_and_an_earlier_one_is_read_only(view, shots):
    version = shots.version()
    page = view(shots)
    before = column(page, "volume_d50_mm")
    shots.run("set", "--where=true", "mm_per_px=0.2")
    wait_for(lambda: page.all("#show-newest"))
    assert column(page, "volume_d50_mm") == before
    page.click("#show-newest")
    assert column(page, "volume_d50_mm") != before
    page = view(shots, "--at", version)
    assert column(page, "volume_d50_mm") == before
    page.click("#shots tbody tr")
    assert not page.one("#leave-out").is_enabled()
    assert b"cannot change" in page.viewer.call("decide", version=version, video="shot", settings={"roi": "0,0,9,9"})[1]


def test_a_lake_in_s3(view, lake, minio_program):
    with servers.minio(minio_program, lake.folder) as variables:
        lake.env |= variables | {"FRAMELAKE_LAKE": "s3://bucket/lake"}
        add_shot(lake, "shot")
        page = view(lake, screen="frames", frame=15, object=3)
        page.click("#reject")
        page.click("#next")
        assert rejected(lake) == [3] and shown_frame(page) == 16
        assert page.text("#shot-fragments") == f"{fragments(lake)} fragments"


def test_a_request_with_no_token_another_host_or_another_origin_is_refused(shots):
    version = shots.version()
    decision = json.dumps({"version": version, "video": "shot", "settings": {"accept_shot": "no"}})
    with Viewer(shots) as viewer:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{32}", viewer.url)
        own = f"127.0.0.1:{viewer.port}"
        refused = [
            ("", {}),
            ("token=", {}),
            (viewer.query[:-1], {}),
            (f"token={'0' * 32}", {}),
            ("", {"Cookie": viewer.query}),
            (viewer.query, {"Host": f"rebound.example:{viewer.port}"}),
            (viewer.query, {"Host": f"127.0.0.1.example:{viewer.port}"}),
            (viewer.query, {"Origin": "http://other.example"}),
            (viewer.query, {"Origin": "http://127.0.0.1:1"}),
            (viewer.query, {"Origin": "null"}),
        ]
        for query, headers in refused:
            for method, path, body in [("GET", "/", None), ("POST", "/api/decide", decision), ("GET", "/other", None)]:
                status, _, reply = viewer.request(method, f"{path}?{query}", body, **headers)
                assert status == 403 and b"shot" not in reply, (query, headers)
        assert shots.version() == version

        status, headers, _ = viewer.request("GET", f"/?{viewer.query}", Origin=f"http://{own}")
        assert status == 200 and headers["Cache-Control"] == "no-store" and "Set-Cookie" not in headers
        assert viewer.request("GET", f"/?{viewer.query}", Host="localhost:8080")[0] == 200
        assert viewer.request("GET", f"/lake/manifests/000000000001.json?{viewer.query}")[0] == 404
        assert viewer.call("pixels", version=version, video="../../shot.cine", frame=0)[0] == 422
        assert b"0 to 29" in viewer.call("overlay", version=version, column="mask", video="shot", frame=30)[1]
        with Viewer(shots) as second:
            assert second.query != viewer.query
        # Another loopback address can take the port only if the viewer has not bound all addresses.
        socket.create_server(("127.0.0.2", viewer.port)).close()
        assert "choose another with --port" in shots.refuse("view", "--no-open", "--port", viewer.port)
    assert viewer.process.returncode == 0


def test_the_browser_is_started_without_the_token_in_its_arguments(shots):
    opener = shots.folder / "bin/xdg-open"
    opener.parent.mkdir()
    opener.write_text('#!/bin/sh\n{ echo "$@"; stat -c %a "$1"; cat "$1"; } > part && mv part opened\n')
    opener.chmod(0o755)
    process = shots.start("view", env={"PATH": f"{opener.parent}:{shots.env['PATH']}"}, stdout=subprocess.PIPE)
    with servers.running(process):
        url = process.stdout.readline().strip()
        wait_for((shots.folder / "opened").exists)
    arguments, mode, content = (shots.folder / "opened").read_text().split("\n", 2)
    assert url in content and "token" not in arguments and mode == "600" and not (shots.folder / arguments).exists()


def test_a_folder_with_no_lake_is_refused(lake):
    assert "no lake" in lake.refuse("view", "--no-open")
