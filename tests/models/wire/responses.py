"""The Responses API, with nothing stored."""

import json

from .chat import read_format
from .script import Call, Think, insist, insist_on_id, insist_on_name, insist_on_tool, pieces, signature

ERROR = {"type": "error", "code": "server_error", "message": "The server had an error.", "sequence_number": 0}
CHAT_FIELDS = {
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "response_format",
    "seed",
    "verbosity",
}


def read(seen, signed):
    body, waiting, speaker = seen.body, [], "user"
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    insist(not (unknown := body.keys() & CHAT_FIELDS), f"Unknown parameter: {unknown}")
    seen.system = body.get("instructions", "")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        seen.step += speaker != "assistant" and _speaker(item) == "assistant"
        speaker, kind = _speaker(item), item.get("type", "message")
        seen.ends_with_results = kind == "function_call_output"
        if kind == "function_call":
            insist_on_id(item["call_id"], r".{1,64}", seen)
            insist_on_name(item["name"])
            insist(signed.get(item["call_id"]) in (None, *seen.reasoning), "a call lost its reasoning item")
            seen.calls.append(Call(item["name"], json.loads(item["arguments"]), item["call_id"]))
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            insist(item["call_id"] in waiting, "no tool call found for this output")
            waiting.remove(item["call_id"])
            seen.results.append("".join(_content(item["output"], seen)))
        elif kind == "reasoning":
            text = "".join(part["text"] for part in item["summary"])
            insist(item["id"].startswith("rs_"), "invalid reasoning id")
            verified = item.get("encrypted_content") == signature("responses", text)
            insist(verified, "The encrypted content could not be verified.")
            insist(_speaker(following) == "assistant", "reasoning was sent without its following item")
            seen.reasoning.append(text)
        else:
            seen.texts += _content(item["content"], seen)
    insist(not waiting, f"no tool output found for {waiting}")
    for tool in body.get("tools", ()):
        insist_on_tool(tool["name"], tool["parameters"], seen)
    if (output := body.get("text", {}).get("format")) not in (None, {"type": "text"}):
        read_format(output, seen)


def _speaker(item):
    return "assistant" if item.get("type") in ("function_call", "reasoning") else item.get("role", "user")


def _content(content, seen):
    if isinstance(content, str):
        return [content]
    insist(content and all(part["type"] in ("input_text", "input_image") for part in content), "bad content")
    seen.images += [part["image_url"] for part in content if part["type"] == "input_image"]
    return [part["text"] for part in content if part["type"] == "input_text"]


def _item(part, at, turn):
    if isinstance(part, Call):
        call = {"call_id": part.id, "name": part.name, "arguments": part.text}
        return {"type": "function_call", "id": f"fc_{at}", "status": "completed", **call}
    if isinstance(part, Think):
        summary, sealed = [{"type": "summary_text", "text": part.text}], signature("responses", part.text)
        return {
            "type": "reasoning",
            "id": f"rs_{sealed[:8]}",
            "summary": summary,
            "encrypted_content": sealed,
        }
    said = {"type": "output_text", "text": part, "annotations": []}
    content = [{"type": "refusal", "refusal": part} if turn.finish == "refusal" else said]
    return {
        "type": "message",
        "id": f"msg_{at}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }


def deltas(turn):
    yield {"type": "response.created", "response": whole(turn) | {"status": "in_progress", "output": []}}
    for at, part in enumerate(turn.parts):
        item = _item(part, at, turn)
        kinds = {"function_call": "function_call_arguments", "reasoning": "reasoning_summary_text"}
        kind = kinds.get(item["type"], "refusal" if turn.finish == "refusal" else "output_text")
        blank = {"arguments": "", "summary": [], "content": [], "encrypted_content": None}
        added = {key: blank.get(key, value) for key, value in item.items()}
        yield {"type": "response.output_item.added", "output_index": at, "item": added}
        for piece in pieces(getattr(part, "text", part)):
            yield {
                "type": f"response.{kind}.delta",
                "output_index": at,
                "item_id": item["id"],
                "delta": piece,
            }
        yield {"type": "response.output_item.done", "output_index": at, "item": item}


def ending(turn, seen):
    response = whole(turn)
    yield {"type": f"response.{response['status']}", "response": response}


def whole(turn):
    sent, received, cached = turn.usage
    usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    return {
        "id": "resp_1",
        "object": "response",
        "status": "incomplete" if turn.finish == "length" else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if turn.finish == "length" else None,
        "output": [_item(part, at, turn) for at, part in enumerate(turn.parts)],
        "usage": usage | {"input_tokens_details": {"cached_tokens": cached}},
    }
