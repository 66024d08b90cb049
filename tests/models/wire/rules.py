"""What particular providers refuse, in their own words. Add these to `server.rules`."""

import itertools
import json
import re

from .script import insist


def mistral(seen):
    for before, message in itertools.pairwise(seen.body["messages"]):
        insist(
            (before["role"], message["role"]) != ("tool", "user"), "Unexpected role 'user' after role 'tool'"
        )
        insist("reasoning_content" not in message, "reasoning_content: Extra inputs are not permitted", 422)
    for call in seen.calls:
        words = f"Tool call id was {call.id} but must be a-z, A-Z, 0-9, with a length of 9."
        insist(re.fullmatch("[a-zA-Z0-9]{9}", call.id), words)
    insist("stream_options" not in seen.body, "stream_options: Extra inputs are not permitted", 422)


def deepseek(seen):
    for message in seen.body["messages"] if seen.tools else ():
        words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        insist(message["role"] != "assistant" or message.get("reasoning_content"), words)
    insist(not seen.output_schema, "This response_format type is unavailable now")
    insist(not seen.images, "messages[1]: unknown variant `image_url`, expected `text`")


def gemini(seen):
    """The first call of each reply since the last prompt needs a signature."""
    for message in itertools.takewhile(lambda one: one["role"] != "user", reversed(seen.body["messages"])):
        for call in message.get("tool_calls", ())[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            insist(signature, "Function call is missing a thought_signature in functionCall parts.")
    for at, schema in enumerate(seen.tools.values()):
        words = f"Unknown name \"multipleOf\" at 'tools[0].function_declarations[{at}].parameters'"
        insist("multipleOf" not in json.dumps(schema), words)


def openai_chat(seen):
    words = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
    insist(seen.api != "chat" or not seen.tools or seen.body.get("reasoning_effort") == "none", words)


def no_image(image, words):
    return lambda seen: insist(image.url not in seen.images, words)


def most_images(count):
    words = f"Too many images in request: maximum allowed: {count}."
    return lambda seen: insist(len(seen.images) <= count, words)


def most_bytes(count, words="Request exceeds the maximum size", status=413):
    return lambda seen: insist(len(json.dumps(seen.body)) <= count, words, status)


def no_word(word):
    words = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
    return lambda seen: insist(word not in " ".join([*seen.texts, *seen.results]), words)
