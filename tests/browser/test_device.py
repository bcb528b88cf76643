"""A device's console, plot and jobs in the browser."""
import json

import pytest

from harness import serial_device, shell, wait_until
from harness.views import answer, button, console_lines, open_console, panel, see

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def screen(visit, page, board):
    visit("/devices/dev", serial_device(board))
    return open_console(page)


def shows(page, lines):
    wait_until(lambda: console_lines(page) == lines, f"the console to show {lines}")


def test_input_filter_pause_and_marks(screen, page, board):
    board.write("\x1b[0;31mE wifi down\x1b[0m\r\nI tick\r")
    see(screen, "I tick")
    board.write(b"\ncaf\xc3")
    see(screen, "caf")
    board.write(b"\xa9 x\b \b> ")
    shows(page, ["E wifi down", "I tick", "café > "])
    assert screen.get_by_text("E wifi down").get_attribute("class") == "colour-1"

    page.get_by_label("Send to dev").fill("status")
    page.keyboard.press("Enter")
    assert board.read_until(b"\n") == b"status\n"
    page.get_by_label("Line ending").select_option("crlf")
    page.get_by_label("Send to dev").press("ArrowUp")
    page.keyboard.press("Enter")
    assert board.read_until(b"\n") == b"status\r\n"

    button(page, "Mark").click()
    page.get_by_label("Filter lines").fill("WIFI|café")
    shows(page, ["E wifi down", "café > ", "mark 1"])
    page.get_by_label("Filter lines").fill("!wifi")
    shows(page, ["I tick", "café > ", "mark 1"])

    button(page, "Pause").click()
    board.write("one\ntwo\n")
    button(page, "2 new lines").wait_for()
    assert console_lines(page)[-1] == "mark 1"
    button(page, "2 new lines").click()
    see(screen, "two")

    board.write("filler\n" * 200 + "last\n")
    see(screen, "last")
    assert "mark 1" not in console_lines(page)
    button(page, "Back").click()
    see(screen, "mark 1")


def test_the_plot_reads_numbers_as_arduino_does(screen, page, board):
    plot = panel(page, "Plot")
    board.write("booted 3 tasks at 12:30:01, pc:0x4000\n" * 2)
    board.write("temp:10,rpm:900\ntemp: 30\trpm:-1e2\ntemp:20.5C\n1 2\n3,4\n")
    button(plot, "value 2 4").wait_for()
    keys = plot.locator(".key")
    assert keys.all_text_contents() == ["temp 20.5", "rpm -100", "value 1 3", "value 2 4"]

    for index in 1, 2, 3:
        keys.nth(index).click()
    plot.get_by_role("img", name="Chart of temp", exact=True).wait_for()
    assert plot.locator("polyline").get_attribute("points") == "0.0,1000.0 250.0,0.0 500.0,475.0"
    plot.get_by_role("img").hover(position={"x": 1, "y": 50})
    button(plot, "temp 10").wait_for()


def test_the_plot_takes_any_name_and_passes_over_a_nan(screen, page, board):
    board.write("Sensor 1:5,Sensor 2:17\naccel[0]:1 _x:2\n1st:3,lost:nan\n"
                "I (120) app: Temp (C): 21.5\nnan,4\n" * 2)
    button(panel(page, "Plot"), "value 2 4").wait_for()
    assert page.locator(".key").all_text_contents() == [
        "Sensor 1 5", "Sensor 2 17", "accel[0] 1", "_x 2", "1st 3", "Temp (C) 21.5", "value 2 4"]


def test_a_phone_shows_the_verdict_first_and_wraps_long_lines(screen, page, board):
    page.set_viewport_size({"width": 360, "height": 700})
    line = "a long line " * 20 + "ends"
    board.write(f"{line}\n" * 100 + "last\n")
    see(screen, "last")
    screen.locator("br").first().wait_for(state="attached")
    assert console_lines(page)[-2] == line
    wait_until(lambda: page.evaluate("""[...document.querySelectorAll('.screen, .line')].every(
        (each) => each.scrollWidth <= each.clientWidth &&
        (each.matches('.screen') || each.scrollHeight <= each.clientHeight))"""))
    assert panel(page, "Verdict").bounding_box()["y"] < screen.bounding_box()["y"]
    assert not panel(page, "Plot").is_visible()


def test_a_flood_leaves_the_page_small_and_current(screen, page, board):
    for block in range(60):
        board.write("".join(f"n:{block * 2000 + line} {'flood ' * 12}\n" for line in range(2000)))
    board.write("the end\n")
    see(screen, "the end")
    lines = console_lines(page)
    assert len(lines) < 150
    numbers = [int(line.split()[0][2:]) for line in lines[:-1]]
    assert numbers == list(range(120000 - len(numbers), 120000))
    button(panel(page, "Plot"), "n 119999").wait_for()

    screen.hover()
    page.mouse.wheel(0, -4000)
    button(page, "Resume").wait_for()
    board.write("x" * 100000 + "\nmore\n")
    button(page, "51 new lines").click()
    see(screen, "more")
    assert max(map(len, console_lines(page))) == 2000


def test_what_a_device_or_a_build_prints_stays_text(visit, page, board):
    build = shell('echo "main.c:3:1: error: $1"; exit 1', MARKUP)
    visit("/devices/dev", serial_device(board, build=build, tags=["<i>tag"]))
    screen = open_console(page)
    board.write(f"{MARKUP}\n\x1b]8;;javascript:alert(3)\x07link\x1b]8;;\x07\u202e\x00\x1b[2J!\n")
    board.write(b"\xff\n")
    shows(page, [MARKUP, "link!", "\ufffd"])
    board.write(f"HardFault PC=0x00000100 LR=0x00000201 {MARKUP}\n")
    see(panel(page, "Verdict"), MARKUP)

    button(page, "Build dev").click()
    see(panel(page, "Verdict"), "main.c:3:1")
    panel(page, "Jobs").get_by_text("Build failed").click()
    see(page.get_by_label("Job output"), MARKUP)
    assert page.locator("main :is(img, script, i), .toast").count() == 0
    assert screen.get_by_role("link").count() == 0


def test_a_running_job_shows_its_output_live(visit, page, make_gate):
    gate = make_gate("build", before="echo first half", after="echo second half")
    client = visit("/devices/dev", {"device_id": "dev", "build": gate.action()}).client()
    client.call("build_firmware", device_id="dev", wait_ms=0)
    panel(page, "Jobs").get_by_text("Running").click()
    output = page.get_by_label("Job output")
    see(output, "first half")
    button(page, "Cancel the build of dev").click()
    see(page.get_by_role("dialog"), "boardmux-tests")  # It is another's.
    answer(page, "Go back")
    gate.open()
    see(panel(page, "Jobs"), "Succeeded")
    see(output, "second half")
    assert output.text_content() == "first half\nsecond half\n"


def test_the_person_confirms_a_destructive_command(visit, page, project, board):
    commands = {"erase": {"help": "Erases all.", "safety": "destructive"}}
    project.write("dev.profile.json", json.dumps({"profile_version": 2, "commands": commands}))
    visit("/devices/dev", serial_device(board, profile="dev.profile.json"))
    open_console(page)
    for line, choice in [("erase", "Go back"), ("kept", None), ("erase", "Send it")]:
        page.get_by_label("Send to dev").fill(line)
        page.keyboard.press("Enter")
        if choice:
            answer(page, choice)
    assert board.read_until(b"erase").split() == [b"kept", b"erase"]
