"""Chat completions. Reasoning is `reasoning_content`, which must come back with its calls, as at DeepSeek."""

import json

from .script import Call, Think, insist, insist_on_id, insist_on_name, insist_on_tool, objects, pieces

ERROR = {"error": {"message": "The server had an error.", "type": "server_error"}}


def read(seen, signed):
    body, waiting = seen.body, []
    insist(body["messages"], "messages must not be empty")
    for message in body["messages"]:
        seen.ends_with_results = message["role"] == "tool"
        if message["role"] == "tool":
            insist(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
            insist(isinstance(message["content"], str), "a tool message holds only text")
            waiting.remove(message["tool_call_id"])
            seen.results.append(message["content"])
            continue
        insist(not waiting, f"tool calls with no tool message: {waiting}")
        if message["role"] == "assistant":
            waiting = _assistant(message, seen, signed)
        elif message["role"] == "user":
            _user(message["content"], seen)
        else:
            seen.system += message["content"]
    insist(not waiting, f"tool calls with no tool message: {waiting}")
    insist(body.get("tools") != [], "tools must not be empty")
    insist("tools" in body or not {"tool_choice", "parallel_tool_calls"} & body.keys(), "needs tools")
    for tool in body.get("tools", ()):
        insist_on_tool(tool["function"]["name"], tool["function"]["parameters"], seen)
    if output := body.get("response_format", {}).get("json_schema"):
        read_format(output, seen)


def read_format(output, seen):
    seen.output_schema = schema = output["schema"]
    insist(output["name"] and schema.get("type") == "object", "the schema's root must be an object")
    for node in objects(schema) if output.get("strict") else ():
        insist("oneOf" not in node and "default" not in node, "not allowed in a strict schema")
        if node.get("type") == "object":
            insist(node.get("additionalProperties") is False, "additionalProperties must be false")
            insist(set(node.get("required", ())) == set(node["properties"]), "every key must be required")


def _user(content, seen):
    insist(content, "a user message must not be empty")
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if part["type"] == "text":
            seen.texts.append(part["text"])
        else:
            seen.images.append(part["image_url"]["url"])


def _assistant(message, seen, signed):
    seen.step += 1
    calls = message.get("tool_calls") or []
    insist(message.get("content") or calls, "an assistant message needs content or tool_calls")
    insist(message.get("tool_calls") != [], "tool_calls must not be empty")
    if isinstance(chunks := message.get("content"), list):  # Mistral's form.
        seen.texts += [one["text"] for one in chunks if one["type"] == "text"]
        seen.reasoning += [piece["text"] for one in chunks for piece in one.get("thinking", ())]
    else:
        seen.texts += filter(None, [chunks])
    seen.reasoning += filter(None, [message.get("reasoning_content")])
    for call in calls:
        insist_on_id(call["id"], r".{1,40}", seen)
        insist_on_name(call["function"]["name"])
        insist(signed.get(call["id"]) in (None, message.get("reasoning_content")), "reasoning was lost")
        seen.calls.append(
            Call(call["function"]["name"], json.loads(call["function"]["arguments"]), call["id"])
        )
    return [call["id"] for call in calls]


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def deltas(turn):
    yield chunk({"role": "assistant", "content": ""})
    index = 0
    for part in turn.parts:
        if isinstance(part, Call):
            function = {"name": part.name, "arguments": ""}
            yield chunk(
                {"tool_calls": [{"index": index, "id": part.id, "type": "function", "function": function}]}
            )
            for piece in pieces(part.text):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            index += 1
        elif isinstance(part, Think):
            yield from (chunk({"reasoning_content": piece}) for piece in pieces(part.text))
        else:
            field = "refusal" if turn.finish == "refusal" else "content"
            yield from (chunk({field: piece}) for piece in pieces(part))


def ending(turn, seen):
    reply = whole(turn)
    yield chunk({}, reply["choices"][0]["finish_reason"])
    if seen.body.get("stream_options", {}).get("include_usage"):
        yield chunk({}) | {"choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def whole(turn):
    calls = [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.text}}
        for part in turn.parts
        if isinstance(part, Call)
    ]
    text = "".join(part for part in turn.parts if isinstance(part, str))
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
    finish = "length" if turn.finish == "length" else "tool_calls" if calls else "stop"
    sent, received, cached = turn.usage
    usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
    return chunk({}) | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}},
    }
