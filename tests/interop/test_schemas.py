"""What we send, against the official schema of each revision but the first."""
import json
import subprocess

import jsonschema
import pytest

from harness import LATEST_LEGACY, MODERN, PATIENCE_S, ROOT, serial_device, shell
from harness.families import configure_every_family
from harness.supply import PROFILE

LOG = "boardmux://devices/dev/log"
ELICITING_SINCE = "2025-06-18"


def definitions(schema):
    return schema.get("definitions") or schema["$defs"]


def revision_of(schema):
    """A schema does not name it."""
    if "definitions" in schema:
        return "2025-03-26" if "JSONRPCBatchRequest" in definitions(schema) else "2025-06-18"
    return LATEST_LEGACY if "InitializeRequest" in definitions(schema) else MODERN


@pytest.fixture(scope="module")
def schemas():
    printed = subprocess.run(["node", ROOT / "tests/interop/schemas.mjs"], check=True,
                             stdout=subprocess.PIPE, timeout=PATIENCE_S).stdout
    return {revision_of(schema): schema for schema in json.loads(printed)}


@pytest.fixture(params=["2025-03-26", "2025-06-18", LATEST_LEGACY, MODERN])
def revision(request):
    return request.param


@pytest.fixture
def check(schemas, revision):
    """check(value, name) raises unless `value` is what the schema calls `name`."""
    schema = schemas[revision]
    section = "definitions" if "definitions" in schema else "$defs"
    validator = jsonschema.validators.validator_for(schema)
    return lambda value, name: validator({**schema, "$ref": f"#/{section}/{name}"}).validate(value)


def test_a_wrong_message_is_refused(check):
    with pytest.raises(jsonschema.ValidationError):
        check({"tools": [{"name": "no_input_schema"}]}, "ListToolsResult")


def test_the_lists(project, serve, revision, check):
    configure_every_family(project)
    server = serve(revision=revision)
    if revision == MODERN:
        check(server.result("server/discover"), "DiscoverResult")
    else:
        check(server.greeting, "InitializeResult")
    for method, name in [("tools/list", "ListToolsResult"), ("prompts/list", "ListPromptsResult"),
                         ("resources/list", "ListResourcesResult"),
                         ("resources/templates/list", "ListResourceTemplatesResult")]:
        check(server.result(method), name)


def test_calls_errors_and_notifications(serve, board, revision, check):
    server = serve(serial_device(board, build=shell("echo built"), flash=shell("exit 1")),
                   revision=revision)
    for tool in "read_serial_log", "build_firmware", "flash_firmware", "reset_device":
        arguments = {"duration_ms": 0} if tool == "read_serial_log" else {}
        id = server.start_call(tool, {"progressToken": tool}, device_id="dev", **arguments)
        check(server.wait(id)["result"], "CallToolResult")
    if revision == MODERN:
        server.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": [LOG]}})
    else:
        server.result("resources/subscribe", {"uri": LOG})
    check(server.result("resources/read", {"uri": LOG}), "ReadResourceResult")
    board.write("news\n")
    server.wait_notification("notifications/resources/updated")
    for method, params in [("no/such", {}), ("tools/call", {"name": "none"}),
                           ("resources/read", {"uri": "boardmux://none"})]:
        assert "error" in server.request(method, params)

    for message in list(server.messages):
        check(message, "JSONRPCMessage")
        if "method" in message:
            check(message, "ServerNotification")


@pytest.mark.parametrize("revision", [ELICITING_SINCE, LATEST_LEGACY, MODERN])
def test_a_question_to_the_person(project, serve, board, revision, check):
    server = serve(serial_device(board, profile=project.write("p.json", PROFILE)),
                   revision=revision, capabilities={"elicitation": {}})
    id = server.start_call("run_command", command="ERASE")
    if revision == MODERN:
        check(server.wait(id)["result"], "InputRequiredResult")
    else:
        check(server.take_request("elicitation/create"), "ElicitRequest")
