"""Each kind of file that people write, in each way that editors save it."""
import json
import re
import subprocess

import pytest

from harness import BOARDMUX, PATIENCE_S, Typed
from harness.micros_tools import CONNECTIONS, FEATURES, NOTES, Tools, connection, record

FOLDER = "mes cartes é"
WORD = "café"
NOTE = "près du four \U0001F525"

ENCODINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE without BOM": lambda text: text.encode("utf-16-be"),
}
SPELLINGS = {
    "comments": lambda text: f'// "one\n/* two */{text} // three',
    "trailing commas": lambda text: re.sub(r"(?<![,\[{])(?=\n *[]}])", ",", text),
    "numbers in quotes": lambda text: re.sub(r'(?<=": )(\d+)', r'"\1"', text),
    "no-break spaces": lambda text: re.sub(r"(?m)^ +", "\xa0", text),
    "invisible marks": lambda text: f"\ufeff\ufeff\u200b{text}\x1a",
}


class Files:
    """Saves files as `spell` and `encode` would have them."""

    def __init__(self, project, encode=str.encode, spell=str):
        self.project = project
        self.encode = encode
        self.spell = spell

    def text(self, name, text):
        return self.project.write(f"{FOLDER}/{name}", self.encode(text))

    def json(self, name, value):
        return self.text(name, self.spell(json.dumps(value, indent=2, ensure_ascii=False)) + "\n")


def profile(command):
    return {"profile_version": 2, "commands": {command: {
        "help": WORD, "send_template": f"{WORD} {{level}}",
        "typed_args": [{"name": "level", "type": "int", "min": 1, "max": 5}],
        "response": {"format": "literal", "pattern": "ok", "timeout_ms": 20000}}}}


def check(project, path):
    done = subprocess.run([BOARDMUX, "check", "--json", path], env=project.env,
                          capture_output=True, timeout=PATIENCE_S)
    return json.loads(done.stdout)


@pytest.mark.parametrize("way", [*ENCODINGS, *SPELLINGS])
def test_it_loads_the_same(project, serve, make_instrument, way):
    instrument = make_instrument({".*": "ok\n"})
    files = Files(project, ENCODINGS.get(way, str.encode), SPELLINGS.get(way, str))
    files.json("dev.cfg", {"config_version": 31,
                           "serial": {"port": str(instrument.port), "baud_rate": 9600}})
    files.json("dev.profile.json", profile("brew"))
    files.json("other.json", profile("pour"))
    files.text("run/morning.run", f"# First\n\n{WORD} 1\n  {WORD} 2\n")
    files.json(CONNECTIONS, {"uid1": connection(WORD)})
    files.json(FEATURES, {"uid1": record(rgb=["toggle"])})
    files.json(NOTES, {WORD: NOTE})
    project.config = files.json("devices.json", {
        "devices": [{"device_id": "dev", "tags": [WORD], "termapy": "dev.cfg", "log_mb": 1}],
        "micros": {"data_dir": ".", "initialize_on_start": False}})

    report = check(project, project.config)
    assert (report["ok"], report["warnings"]) == (True, []), report
    assert report["devices"][0]["baudrate"] == 9600

    server = serve()
    listed = Tools(server).list_devices()
    assert not listed.get("config_warnings")
    own, found = listed["devices"]
    assert own["tags"] == [WORD]
    assert [found[key] for key in ("device_id", "port", "moduleCount", "deviceNote")] == [
        WORD, 9008, 1, NOTE]

    device = Typed(server)
    device.ok("/run morning")
    device.ok("brew", args={"level": 3})
    device.ok("/profile.load other.json")
    device.ok("pour", args={"level": 4})
    device.refused("pour", args={"level": 6})
    assert instrument.received.decode() == "".join(f"{WORD} {n}\r" for n in range(1, 5))


@pytest.mark.parametrize("name", ["devices.json", "dev.cfg", "dev.profile.json"])
@pytest.mark.parametrize("line, cause", [
    (f'"title": "{WORD}"'.encode("cp1252"), "Save the file as UTF-8"),
    ('“title”: “a”'.encode(), "straight double quote"),
    (b"'title': 'a'", "straight double quote"),
    (rb'"title": "C:\Users"', "two backslashes"),
    (b"# A remark", "A comment starts with //"),
    (b"/* A remark", "ends with */"),
    (b"\0\0", "NUL bytes"),
    (b"```", "backticks"),
])
def test_what_cannot_be_read_is_named_with_its_line(project, name, line, cause):
    said = str(check(project, project.write(name, b"{\n" + line + b"\n}\n")))
    assert f"{name}:2: " in said and cause in said


def test_a_cache_may_be_blank_and_says_why_it_is_damaged(micros, data):
    data.write(NOTES, {})
    notes = data.folder / NOTES
    notes.write_bytes("\r\n".encode("utf-8-sig"))
    tools = micros({})
    assert not tools.list_devices().get("config_warnings")
    notes.write_bytes(f'{{"a": "{WORD}"}}'.encode("cp1252"))
    assert "Save the file as UTF-8" in str(tools.list_devices()["config_warnings"])


def test_a_script_in_a_windows_code_page_sends_nothing(typed, project, instrument):
    project.write("dev/run/s.run", f"# {WORD}\r\nping\r\n{WORD}\r\n".encode("cp1252"))
    error = typed().refused("/run s")["error"]
    assert "s.run, line 3" in error and "UTF-8" in error
    assert instrument.received == b""
