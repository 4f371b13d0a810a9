"""This policy lets the model choose each action."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from bot.llm.form import Form
from bot.llm.model import (
    MAX_CALLS,
    Completion,
    Listener,
    PromptTooLong,
    Request,
    ToolCall,
    Usage,
    Writing,
)
from bot.locales import Text, is_text, joined, quoted, t
from bot.runtime import claims, steps
from bot.runtime.actions import Action, Call, Capped, Decision, Reply
from bot.runtime.agents.schema import Agent, Caps
from bot.runtime.dialogue import continuation, procedure
from bot.runtime.policies.base import ProgressSink
from bot.runtime.prompt import grounding, history
from bot.runtime.prompt.context_window import SECONDS_PER_TOKEN, ContextWindow
from bot.runtime.prompt.retrieval import Retriever
from bot.runtime.recognition import Recognition
from bot.runtime.sums import notation
from bot.runtime.tools.builtin import calculator
from bot.runtime.tools.definition import Tool
from bot.runtime.workflows.definition import Workflow
from bot.store.tables import Run, StepKind, StepState


@dataclass(frozen=True)
class ModelPolicy:
    agent: Agent
    tools: Mapping[str, Tool[Any]]
    triggers: Mapping[str, Workflow]
    recognition: Recognition
    window: ContextWindow
    progress: ProgressSink
    retriever: Retriever

    @property
    def caps(self) -> Caps:
        return self.agent.caps

    async def decide(self, run: Run) -> Decision:
        if run.steps and (reply := self._reply_without_model(run)):
            return Decision(reply)
        if run.continues:
            guidance = await continuation.guidance_for(self.window.db, run)
        elif self.agent.procedure or self.agent.special_cases:
            guidance = await self._guidance(run)
        else:
            return await self._ask_model(run, "", ())
        if guidance.fixed_reply:
            return Decision(Reply(guidance.fixed_reply, markdown=True), guidance=guidance)
        form = () if run.revision else guidance.form  # /retry's words may ask for another form.
        decision = await self._ask_model(run, guidance.instruction, form)
        return replace(decision, guidance=guidance)

    async def read_ahead(self, run: Run, seconds: float) -> None:
        """Have the model read the first prompt that `decide` will send, for at most this long."""
        assert run.conversation
        if run.continues or run.conversation.has_documents or self.agent.documents:
            return  # The prompt will have an instruction or passages that are not known yet.
        guidance, alternatives = await procedure.guidance_for(self.window.db, self.agent, run)
        if alternatives:
            request = alternatives[0].question
        elif guidance.fixed_reply:
            return
        else:
            turn = self._turn(run, guidance.instruction, guidance.form, set())
            request = await self.window.join(run.conversation.id, self.agent, turn)
        await self.window.model.warm(replace(request, seconds=seconds))

    async def _guidance(self, run: Run) -> procedure.Guidance:
        usual, alternatives = await procedure.guidance_for(self.window.db, self.agent, run)
        for alternative in alternatives:
            async with self.progress.watching(run) as listen:
                if await alternative.applies(self.window.model, mute(listen)):
                    return alternative.guidance
        return usual

    def _turn(self, run: Run, instruction: str, form: Form, disabled_tools: set[str]) -> Request:
        return Request(
            history.turn_of(run, instruction),
            chat=str(run.chat_id),
            tools=[tool.spec for tool in self.tools.values()],
            disabled_tools=frozenset(self.tools if form or run.continues else disabled_tools),
            must_call=bool(self.agent.answer_from) and not form,
            harmless_tools=all(tool.read_only for tool in self.tools.values()),
            form=form,
            max_tokens=self.caps.tokens - run.tokens,
            sampling=self.agent.sampler,
        )

    async def _ask_model(self, run: Run, instruction: str, form: Form) -> Decision:
        made = [history.call_of(step) for step in run.steps if step.kind == StepKind.CALL]
        disabled_tools = {call.name for call in made if self._has_no_parameters(call)}
        # A document may hold injected instructions. So while the conversation has one, the tools
        # that act without approval are disabled.
        unapproved = {
            name for name, x in self.tools.items() if not (x.read_only or x.needs_approval)
        }
        if unapproved and await self.retriever.has_documents(run):
            disabled_tools |= unapproved
        async with self.progress.watching(run) as listen:
            begun = run.continues or any(
                step.kind in (StepKind.READ, StepKind.CALL) for step in run.steps
            )
            if not begun and (read := await self.retriever.for_turn(run, self.agent)):
                return Decision(read)
            assert run.conversation_id
            context = (await self.window.model.info()).context
            seconds = self.caps.seconds or max(context, 8192) * SECONDS_PER_TOKEN
            turn = self._turn(run, instruction, form, disabled_tools)
            turn = replace(turn, seconds=seconds - run.seconds)
            if turn.must_call and turn.disabled_tools >= self.tools.keys():
                return Decision(Reply(t("run.stuck")))
            if run.seconds >= seconds:
                return Decision(Capped("seconds", seconds))
            request = await self._fit(run, turn)
            listen = mute(listen) if request.must_call else listen
            listen = claims.hidden(listen) if self._checks_claims else listen
            try:
                completion = await self._complete(request, made, listen)
            except PromptTooLong:
                if not await self.window.make_room(run.conversation_id, self.agent, turn):
                    raise
                request = await self._fit(run, turn)
                completion = await self._complete(request, made, listen)
        action: Action
        # A server may ignore `must_call`, and a continued reply may start with a space.
        text = "" if request.must_call else completion.text.lstrip()
        if completion.finish == "time":
            action = Capped("seconds", seconds, text)
        elif completion.finish == "length":
            action = Capped("tokens", run.tokens + request.max_tokens, text)
        elif completion.finish == "repetition":
            action = Capped("repetition", 0, text)
        elif completion.calls:
            action = await self._check_grounding(_new_calls(completion.calls, made), run)
        elif run.images and not (await self.window.model.info()).supports_images:
            # With some servers, this is known only after they have rejected a photo.
            action = Reply(joined([t("files.blind"), text], "\n\n"), markdown=True)
        elif text.strip():
            action = Reply(_with_true_result(run, text) if self.agent.sums else text, markdown=True)
        else:
            action = Reply(t("run.no_answer"))
        if self._checks_claims:
            missed = (
                None if completion.calls else await self.recognition.missed(run.input_text, text)
            )
            action = claims.corrected(action, run, self.triggers, missed)
        return Decision(action, completion.usage)

    @property
    def _checks_claims(self) -> bool:
        """If a tool can act, a claim may be true. `effects.note` then says what really ran."""
        return bool(self.triggers) and all(x.read_only for x in self.tools.values())

    async def _fit(self, run: Run, turn: Request) -> Request:
        assert run.conversation_id
        request = await self.window.fit(run.conversation_id, self.agent, turn)
        if run.continues and (await self.window.model.info()).obeys_prefill:
            return continuation.as_prefill(request)
        return request

    def _reply_without_model(self, run: Run) -> Reply | None:
        """Return the reply that code writes when the last step leaves the model nothing to add."""
        if run.steps[-1].kind == StepKind.READ and not (run.input_text.strip() or run.images):
            return Reply(t("files.ask"))
        answers: list[Text] = []
        for step, call in steps.calls(run):
            if step.number != run.steps[-1].number:
                continue
            final = call.name in self.agent.answer_from
            if call.needed_approval:
                if final or step.state != StepState.OK:
                    return Reply(None)  # The user has already been told the outcome.
            elif final and step.state == StepState.OK:
                answers.append(step.result if is_text(step.result) else history.observation(step))
            elif self.agent.answer_from and step.state == StepState.REFUSED:
                answers.append(step.result)
        return Reply(joined(answers)) if answers else None

    async def _complete(
        self, request: Request, made: Sequence[ToolCall], listen: Listener
    ) -> Completion:
        """Get a completion. If it only repeats earlier calls, ask again without those tools."""
        first = await self.window.model.complete(request, listen)
        if first.finish != "done" or not first.calls or _new_calls(first.calls, made):
            return first
        assert request.seconds is not None
        again = replace(
            request,
            disabled_tools=request.disabled_tools | {call.name for call in first.calls},
            max_tokens=max(1, request.max_tokens - first.usage.completion_tokens),
            seconds=max(0.001, request.seconds - first.usage.seconds),
        )
        nothing_left = request.must_call and again.disabled_tools >= self.tools.keys()
        if again.disabled_tools == request.disabled_tools or nothing_left:
            return first
        second = await self._complete(again, made, listen)
        both = zip(astuple(first.usage), astuple(second.usage), strict=True)
        return replace(second, usage=Usage(*(a + b for a, b in both)))

    async def _check_grounding(self, calls: Sequence[ToolCall], run: Run) -> Action:
        """Return the calls, or a question for the user if a `Grounded` argument was made up."""
        if not calls:
            return Reply(t("run.stuck"))
        async with self.window.db.read() as tx:
            source = await grounding.sources(tx, run)
        for call in calls:
            tool = self.tools.get(call.name)
            for name, mark in (tool.signature.grounded if tool else {}).items():
                value = call.arguments.get(name)
                if value is not None and not source.contain(value):
                    return Reply(mark.question or _asks_for(self.tools[call.name], name))
        return Call(calls[:MAX_CALLS])

    def _has_no_parameters(self, call: ToolCall) -> bool:
        tool = self.tools.get(call.name)
        return tool is not None and not tool.spec.parameters.get("properties")


def mute(listen: Listener) -> Listener:
    """Wrap a listener so that it gets the position in the queue, but none of the model's text."""
    return lambda progress: listen(Writing("") if isinstance(progress, Writing) else progress)


def _asks_for(tool: Tool[Any], parameter: str) -> Text:
    """Ask for an argument by its description. A bare name such as `to` makes no sentence."""
    described = tool.spec.parameters["properties"][parameter].get("description")
    named = f"{quoted(parameter)} ({tool.name})".replace("_", " ")
    return t("run.need", name=described or named)


def _with_true_result(run: Run, reply: str) -> str:
    """Return the reply if it gives the calculator's last result, and otherwise only the sums."""
    sums = [
        (call.arguments["expression"], step.result)
        for step, call in steps.calls(run)
        if call.name == calculator.name and call.builtin and step.state == StepState.OK
    ]
    if not sums or notation.states(reply, sums[-1][1], run.chat.language):
        return reply
    return "\n".join(notation.written(*each, run.chat.language) for each in sums)


def _new_calls(calls: Sequence[ToolCall], made: Sequence[ToolCall]) -> list[ToolCall]:
    return [call for n, call in enumerate(calls) if call not in (*made, *calls[:n])]
