"""Anthropic's Messages API. A thinking block is bound to the system prompt, the tools and the earlier messages."""

from .script import (
    Call,
    Think,
    insist,
    insist_on_id,
    insist_on_name,
    insist_on_tool,
    objects,
    pieces,
    signature,
)

ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
PING = {"type": "ping"}
UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def read(seen, signed):
    body, waiting, opener = seen.body, [], None
    roles = [message["role"] for message in body["messages"]]
    insist(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate from user")
    thinking = body.get("thinking", {})
    insist(
        body["max_tokens"] > thinking.get("budget_tokens", 0), "max_tokens must exceed the thinking budget"
    )
    seen.system, seen.step = body.get("system", ""), len(roles) // 2
    seen.prefix = signature("prefix", [body.get("system"), body.get("tools")])
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        insist(blocks, "a message must not be empty")
        answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        first = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        insist(answers == first and sorted(answers) == sorted(waiting), "each tool_use needs its result next")
        for block in blocks:
            _block(block, seen, signed)
        seen.prefix = signature(seen.prefix, [block for block in blocks if "thinking" not in block["type"]])
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen.ends_with_results = bool(answers)
        opener = (opener or blocks[0]["type"]) if waiting or answers else None
    if thinking.get("type") == "enabled":
        insist(
            opener in (None, "thinking", "redacted_thinking"), "a turn with calls must start with thinking"
        )
    insist("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
    for tool in body.get("tools", ()):
        insist_on_tool(tool["name"], tool["input_schema"], seen)
    if output := body.get("output_config", {}).get("format"):
        seen.output_schema = output["schema"]
        for node in objects(output["schema"]):
            insist(not {"minimum", "maximum", "minLength", "oneOf"} & node.keys(), "unsupported keyword")
            insist(node.get("type") != "object" or node.get("additionalProperties") is False, "open object")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _block(block, seen, signed):
    match block["type"]:
        case "text":
            insist(block["text"].strip(), "text blocks must not be blank")
            seen.texts.append(block["text"])
        case "image":
            source = block["source"]
            kinds = ("image/png", "image/jpeg", "image/gif", "image/webp")
            insist(source["type"] == "url" or source["media_type"] in kinds, "unsupported media type")
            insist(not source.get("url", "").startswith("data:"), "an image's URL must be https")
            seen.images.append(source.get("url") or f"data:{source['media_type']};base64,{source['data']}")
        case "thinking":
            insist(block["signature"] == signature(seen.prefix, block["thinking"]), UNBOUND)
            seen.reasoning.append(block["thinking"])
        case "redacted_thinking":
            seen.reasoning.append(bytes.fromhex(block["data"]).decode())
        case "tool_use":
            insist_on_id(block["id"], r"[a-zA-Z0-9_-]+", seen)
            insist_on_name(block["name"])
            insist(isinstance(block["input"], dict), "input must be an object")
            # Thinking may be removed from the start of a history, but not from its middle.
            kept = not seen.reasoning or signed.get(block["id"]) in (None, *seen.reasoning)
            insist(kept, "a call lost the block before it")
            seen.calls.append(Call(block["name"], block["input"], block["id"]))
        case _:
            insist(block["content"] or not block.get("is_error"), "an error result must not be empty")
            inner = _blocks(block["content"])
            seen.results.append("".join(part.get("text", "") for part in inner))
            for image in (part for part in inner if part["type"] == "image"):
                _block(image, seen, signed)


def _streamed(part):
    """A block's start, and its deltas."""
    if isinstance(part, Call):
        start = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
        text = "" if part.arguments == {} else part.text
        return start, [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(text)]]
    if isinstance(part, Think) and part.redacted:
        return {"type": "redacted_thinking", "data": part.text.encode().hex()}, []
    if isinstance(part, Think):
        thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(part.text)]
        seal = {"type": "signature_delta", "signature": signature(part.prefix, part.text)}
        return {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, seal]
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(part)]


def deltas(turn):
    message = whole(turn)
    usage = message["usage"] | {"output_tokens": 1}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    yield PING
    for index, part in enumerate(turn.parts):
        start, changes = _streamed(part)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in changes)
        yield {"type": "content_block_stop", "index": index}


def ending(turn, seen):
    delta = {"stop_reason": whole(turn)["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": turn.usage[1]}}
    yield {"type": "message_stop"}


def _finished(part):
    start, _ = _streamed(part)
    if start["type"] == "thinking":
        return start | {"thinking": part.text, "signature": signature(part.prefix, part.text)}
    if start["type"] == "tool_use":
        return start | {"input": part.arguments}
    return start | {"text": part} if start["type"] == "text" else start


def whole(turn):
    sent, received, cached = turn.usage
    usual = "tool_use" if any(isinstance(part, Call) for part in turn.parts) else "end_turn"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [_finished(part) for part in turn.parts],
        "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(turn.finish, usual),
        "usage": {
            "input_tokens": sent - cached,
            "output_tokens": received,
            "cache_read_input_tokens": cached,
        },
    }
