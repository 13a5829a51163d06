"""An agent that ships parcels from a depot whose rules it is never told, and learns them asleep.

    python examples/agent.py anthropic/claude-haiku-4-5

Any litellm model that calls tools will do, with its key in the environment. By day the agent works
by trial and error, and every turn is recorded. By night Dreamfold turns the attempts into
procedures and merges those into one. Run it again, and the agent starts with what it knew.
"""

import argparse
import asyncio
import json
import random
import uuid

import litellm

import dreamfold

INSTRUCTIONS = "You work in a depot. Use the tools, one at a time, until the parcel has left."
# The depot accepts its steps in this order only, which is not the one that anyone would guess.
ROUTINE = ["weigh", "declare", "seal", "label", "dispatch"]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": step,
            "description": f"{step.capitalize()} a parcel.",
            "parameters": {
                "type": "object",
                "properties": {"parcel": {"type": "string"}},
                "required": ["parcel"],
            },
        },
    }
    for step in sorted(ROUTINE)
]
MAX_TURNS = 30


class Parcel:
    def __init__(self):
        self.name = f"P-{random.randrange(1000, 10000)}"
        self.steps_left = list(ROUTINE)
        self.mistakes = 0

    def handle(self, step, arguments):
        if self.name not in arguments:
            problem = "there is no such parcel"
        elif [step] != self.steps_left[:1]:
            problem = f"cannot {step} the parcel at this stage"
        else:
            self.steps_left.pop(0)
            return json.dumps({"done": step, "left_the_depot": not self.steps_left})
        self.mistakes += 1
        return f"Error: {problem}."


async def ship(parcel, bank, model):
    """One task: recall, act, record."""
    task, session = f"Ship parcel {parcel.name}.", str(uuid.uuid4())
    known = await bank.recall(task, kinds=["procedural"], k=3)
    messages = [{"role": "system", "content": f"{INSTRUCTIONS}\n\n{known.render()}"}]

    async def add(message):
        messages.append(message)
        await bank.observe(message, session=session)

    await add({"role": "user", "content": task})
    for _ in range(MAX_TURNS):
        response = await litellm.acompletion(model=model, messages=messages, tools=TOOLS)
        reply = response.choices[0].message
        if reply.content or reply.tool_calls:
            await add(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            result = parcel.handle(call.function.name, call.function.arguments)
            await add({"role": "tool", "tool_call_id": call.id, "content": result})
    await bank.end_session(session, outcome=0.0 if parcel.steps_left else 1.0)


async def main(model, store, days, parcels_a_day):
    # By default Dreamfold writes and dreams by itself whenever the agent is idle. That is switched
    # off here, to show what one night does.
    async with dreamfold.open(store, background=False) as memory:
        bank = memory.bank("depot")
        for day in range(1, days + 1):
            parcels = [Parcel() for _ in range(parcels_a_day)]
            for parcel in parcels:
                await ship(parcel, bank, model)
            shipped = sum(not parcel.steps_left for parcel in parcels)
            mistakes = sum(parcel.mistakes for parcel in parcels)
            print(f"Day {day}: shipped {shipped} of {len(parcels)} with {mistakes} mistakes")

            await bank.settle()
            dream = await bank.dream()
            if dream.applied:
                print(f"Night {day}: {len(dream.retired)} memories became {len(dream.added)}")
            else:
                print(f"Night {day}: {dream.reason}")
        for learnt in await bank.memories():
            print(f"\n{learnt.text}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a litellm model that calls tools")
    parser.add_argument("--store", default="depot-memory")
    parser.add_argument("--days", type=int, default=2)
    parser.add_argument("--parcels-a-day", type=int, default=3)
    asyncio.run(main(**vars(parser.parse_args())))
