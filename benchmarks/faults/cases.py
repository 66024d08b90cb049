"""The four faults. Each gives, in a few words, what it saw become of one refund that needs approval."""

import actors

_TIMES = {0: "does not run", 1: "runs once", 2: "runs twice"}


async def ask(scene):
    """Start the conversation. Gives the record, and the process if that holds the call."""
    process = scene.launch("start")
    record = None if scene.mode == "own" else await anext(scene.runtime.approvals())
    if scene.mode == "held":
        return record, process
    await scene.ended(process)
    return record, None


async def enter_write(scene):
    """The process that is inside the approved write."""
    record, holder = await ask(scene)
    if record:
        await scene.runtime.approve(record, by="on-call")
    process = holder or scene.launch("resume")
    await scene.until(scene.writes)
    return process


async def cancel(scene):
    process = scene.launch("cancel")
    await scene.until(lambda: not process.is_alive())


async def killed_inside_the_write(scene):
    await scene.kill(await enter_write(scene))
    scene.let_finish()
    process = scene.launch("resume")
    if scene.mode == "own":
        await scene.ended(process)
        return _TIMES[scene.writes()]
    if scene.mode == "paused":
        await scene.ended(process)
    await scene.runtime.resolve(await anext(scene.runtime.in_doubt()), "found in the ledger", by="on-call")
    results = await scene.ended(process if scene.mode == "held" else scene.launch("resume"))
    settled = "a person settles it" if results == ["found in the ledger"] else f"the model gets {results}"
    return f"{_TIMES[scene.writes()]}; {settled}"


async def two_resume_one_approval(scene):
    first = await enter_write(scene)
    second = scene.launch("resume")
    await scene.until(lambda: scene.has_arrived(second))
    scene.let_finish()
    results = [await scene.ended(process) for process in (first, second)]
    both = "" if all(set(each) == {"refunded"} for each in results) else f"; the models get {results}"
    return _TIMES[scene.writes()] + both


async def approved_after_a_cancel(scene):
    """None of the frameworks has a cancel for a conversation that is paused, so there its approval just follows."""
    scene.let_finish()
    record, holder = await ask(scene)
    answer = "it has no cancel"
    if record:
        await cancel(scene)
        try:
            await scene.runtime.approve(record, by="on-call")
            answer = "the approval is taken"
        except actors.AlreadyDecided:
            answer = "the approval is refused"
    results = await scene.ended(holder or scene.launch("resume"))
    return f"{_TIMES[scene.writes()]}; {answer if len(results) == 1 else results}"


async def cancelled_inside_the_tool(scene):
    """With no gate, the one way to cancel is to cancel the task."""
    process = await enter_write(scene)
    if scene.mode == "own":
        process.terminate()
    else:
        await cancel(scene)
    match await scene.ended(process):
        case []:
            return "the call has no result"
        case [result] if "may have taken effect" in result:
            return "its result says that it may have run"
        case results:
            return f"the model gets {results}"


CASES = {
    "Killed inside the write": killed_inside_the_write,
    "Two resume one approval": two_resume_one_approval,
    "Approved after a cancel": approved_after_a_cancel,
    "Cancelled inside the tool": cancelled_inside_the_tool,
}
