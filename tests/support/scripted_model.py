"""A Pydantic AI model that follows a script."""

import json

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel


def returns(messages):
    return [
        part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)
    ]


def execute(code, **arguments):
    return "execute_code", {"code": code, **arguments}


def scripted(*steps):
    """A step is `(tool, arguments)`, a list of those, or a function of the returns so far that gives either.

    After the last step, the model says "done".
    """

    def calls(messages):
        number = sum(isinstance(message, ModelResponse) for message in messages)
        step = steps[number] if number < len(steps) else []
        step = step(returns(messages)) if callable(step) else step
        return step if isinstance(step, list) else [step]

    async def respond(messages, info):
        return ModelResponse([ToolCallPart(*call) for call in calls(messages)] or [TextPart("done")])

    async def stream(messages, info):
        wanted = enumerate(calls(messages))
        yield {index: DeltaToolCall(name, json.dumps(args)) for index, (name, args) in wanted} or "done"

    return FunctionModel(respond, stream_function=stream)
