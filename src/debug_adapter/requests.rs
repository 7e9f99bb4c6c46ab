//! Answers each request of the protocol.

use super::cells::{HASH_SEED, SUFFIX};
use super::launches::{Listener, describe};
use super::{CHOSEN_THREAD, CellBreakpoint, DebugAdapter, Events};
use serde_json::{Value, json};
use warpbook_debugger::Expression;
use warpbook_debugger::stepping::protocol::{Answer, Entry, Lane, Movement, Order, Question};
use warpbook_explain::thread_name;

/// The body of a response, or why the request fails.
type Body = Result<Value, String>;

const FIRST_LANE: u64 = CHOSEN_THREAD + 1;

fn text<'a>(arguments: &'a Value, pointer: &str) -> Result<&'a str, String> {
    arguments
        .pointer(pointer)
        .and_then(Value::as_str)
        .ok_or_else(|| format!("the request has no `{}`", &pointer[1..]))
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn lane(arguments: &Value) -> Result<Lane, String> {
    match arguments["threadId"].as_u64().and_then(|id| id.checked_sub(FIRST_LANE)) {
        Some(lane @ 32..) => Err(format!("there is no thread with the id {}", lane + FIRST_LANE)),
        lane => Ok(lane.map(|lane| lane as u8)),
    }
}

fn capabilities() -> Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsEvaluateForHovers": true,
        "supportsExceptionInfoRequest": true,
        "supportsStepBack": true,
        "exceptionBreakpointFilters": [],
    })
}

fn variable(Entry { name, value, c_type, children }: Entry, has_type_in_name: bool) -> Value {
    let mut variable = json!({"name": name, "value": value, "variablesReference": children});
    match has_type_in_name {
        false => variable["type"] = c_type.into(),
        true if c_type.is_empty() || name.starts_with('[') => {}
        true => variable["name"] = format!("{name} ({c_type})").into(),
    }
    variable
}

fn unexpected(answer: Answer) -> Body {
    Err(format!("a bug in warpbook: unexpected answer {answer:?}"))
}

impl DebugAdapter {
    /// Returns the response. Later events go to `events`.
    pub fn respond(&self, request: &Value, events: Events) -> Value {
        self.state().events = Some(events);
        let command = request["command"].as_str().unwrap_or_default();
        let body = crate::guard::catch(|| self.answer(command, &request["arguments"])).flatten();
        let mut response = json!({
            "seq": self.state().next_in_sequence(),
            "type": "response",
            "request_seq": request["seq"],
            "command": command,
            "success": body.is_ok(),
        });
        match body {
            Ok(body) => response["body"] = body,
            Err(why) => (response["message"], response["body"]) = (why.into(), json!({})),
        }
        response
    }

    fn answer(&self, command: &str, arguments: &Value) -> Body {
        match command {
            "debugInfo" => Ok(self.debug_info()),
            "initialize" => {
                self.state().is_jupyterlab = arguments["clientID"] == "jupyterlab";
                self.turn_on().map(|()| capabilities())
            }
            "attach" | "launch" => self.turn_on().map(|()| {
                self.state().announce("initialized", json!({}));
                json!({})
            }),
            "disconnect" => Ok(self.turn_off()),
            "configurationDone" | "setExceptionBreakpoints" => Ok(json!({})),
            // These are about the kernel's own language, and the debugger does not look into Rust.
            "inspectVariables" => Ok(json!({"variables": []})),
            "modules" => Ok(json!({"modules": [], "totalModules": 0})),

            "dumpCell" => Ok(json!({"sourcePath": self.state().cells.add(text(arguments, "/code")?)})),
            "source" => {
                let content = self.state().cells.text(text(arguments, "/source/path")?);
                Ok(
                    json!({"content": content.ok_or("there is no such cell or file")?, "mimeType": "text/x-c++src"}),
                )
            }
            "setBreakpoints" => {
                self.set_breakpoints(text(arguments, "/source/path")?, &arguments["breakpoints"])
            }

            "continue" => self.go(Movement::Continue, arguments),
            "next" => self.go(Movement::StepOver, arguments),
            "stepIn" => self.go(Movement::StepIn, arguments),
            "stepOut" => self.go(Movement::StepOut, arguments),
            "stepBack" => self.go(Movement::StepBack, arguments),
            "reverseContinue" => self.go(Movement::ReverseContinue, arguments),
            "pause" => {
                self.state()
                    .launch
                    .as_mut()
                    .ok_or("no launch is running under the debugger")?
                    .send(&Order::Pause);
                Ok(json!({}))
            }

            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(lane(arguments)?),
            "scopes" => {
                let scope = |it: Entry| json!({"name": it.name, "variablesReference": it.children, "expensive": false});
                let scopes =
                    self.entries(Question::Scopes(number(&arguments["frameId"]).unwrap_or(0)), scope)?;
                Ok(json!({"scopes": scopes}))
            }
            "variables" => {
                let is_jupyterlab = self.state().is_jupyterlab;
                let variable = |it| variable(it, is_jupyterlab);
                let reference = number(&arguments["variablesReference"]).unwrap_or(0);
                Ok(json!({"variables": self.entries(Question::Children(reference), variable)?}))
            }
            "evaluate" => self.evaluate(text(arguments, "/expression")?, arguments),
            "exceptionInfo" => {
                let description =
                    self.state().stopped_launch()?.stop.as_ref().and_then(|reason| describe(reason).1);
                let description = description.ok_or("the launch has not stopped at a fault")?;
                Ok(json!({"exceptionId": "fault", "description": description, "breakMode": "always"}))
            }
            other => Err(format!("warpbook's debugger has no `{other}`")),
        }
    }

    /// What a page needs to take up the debugging again after it is reloaded.
    fn debug_info(&self) -> Value {
        let mut state = self.state();
        let stopped = Vec::from_iter(state.stopped_launch().ok().map(|_| CHOSEN_THREAD));
        let breakpoint = |it: &CellBreakpoint| match &it.condition {
            Some(condition) => json!({"line": it.line, "condition": condition}),
            None => json!({"line": it.line}),
        };
        let sources = (state.breakpoints.iter())
            .map(|(path, all)| json!({"source": path, "breakpoints": all.iter().map(breakpoint).collect::<Value>()}));
        json!({
            "isStarted": state.listener.is_some(),
            "hashMethod": "Murmur2",
            "hashSeed": HASH_SEED,
            "tmpFilePrefix": state.cells.prefix,
            "tmpFileSuffix": SUFFIX,
            "breakpoints": sources.collect::<Value>(),
            "stoppedThreads": stopped,
            "richRendering": false,
            "exceptionPaths": [],
            "copyToGlobals": false,
        })
    }

    fn turn_on(&self) -> Result<(), String> {
        let mut state = self.state();
        if state.listener.is_none() {
            let listener = Listener::open(&state.folder, self.clone());
            state.listener = Some(listener.map_err(|error| format!("the debugger cannot start: {error}"))?);
        }
        Ok(())
    }

    fn turn_off(&self) -> Value {
        let mut state = self.state();
        state.listener = None;
        state.breakpoints.clear();
        state.continued();
        state.launch.iter().for_each(|launch| launch.release());
        json!({})
    }

    fn set_breakpoints(&self, path: &str, wanted: &Value) -> Body {
        let (mut state, mut kept, mut replies) = (self.state(), Vec::new(), Vec::new());
        for breakpoint in wanted.as_array().into_iter().flatten() {
            let line = number(&breakpoint["line"]).ok_or("a breakpoint has no line")?;
            let condition =
                breakpoint["condition"].as_str().filter(|it| !it.trim().is_empty()).map(String::from);
            let position = state.cells.position(path, line);
            let mistake = condition.as_deref().and_then(|condition| Expression::parse(condition).err());
            let refusal = position.as_ref().err().map(|why| why.to_string());
            let refusal =
                refusal.or(mistake.as_ref().map(|why| format!("the condition cannot be read: {why}")));
            let mut reply = json!({"verified": refusal.is_none(), "line": line, "source": {"path": path}});
            refusal.into_iter().for_each(|why| reply["message"] = why.into());
            replies.push(reply);
            kept.extend(mistake.is_none().then_some(CellBreakpoint { line, condition, position }));
        }
        state.breakpoints.insert(path.into(), kept);
        state.breakpoints.retain(|_, all| !all.is_empty());
        let order = Order::SetBreakpoints(state.placed_breakpoints());
        state.launch.iter_mut().for_each(|launch| launch.send(&order));
        Ok(json!({"breakpoints": replies}))
    }

    fn go(&self, movement: Movement, arguments: &Value) -> Body {
        let mut state = self.state();
        state.stopped_launch()?.send(&Order::Move(movement, lane(arguments)?));
        state.continued();
        Ok(json!({"allThreadsContinued": true}))
    }

    fn threads(&self) -> Body {
        if self.state().stopped_launch().is_err() {
            return Ok(json!({"threads": [{"id": CHOSEN_THREAD, "name": "device"}]}));
        }
        match self.ask(Question::Threads)? {
            Answer::Threads(shape, chosen, lanes) => {
                let others = lanes.into_iter().filter(|&(_, thread)| thread != chosen);
                let all = [(CHOSEN_THREAD, chosen)]
                    .into_iter()
                    .chain(others.map(|(lane, it)| (FIRST_LANE + u64::from(lane), it)));
                let threads =
                    all.map(|(id, thread)| json!({"id": id, "name": thread_name(thread, Some(shape))}));
                Ok(json!({"threads": threads.collect::<Value>()}))
            }
            other => unexpected(other),
        }
    }

    fn stack_trace(&self, lane: Lane) -> Body {
        let (shape, thread, frames) = match self.ask(Question::Frames(lane))? {
            Answer::Frames(shape, thread, frames) => (shape, thread, frames),
            other => return unexpected(other),
        };
        let (state, thread) = (self.state(), thread_name(thread, Some(shape)));
        let shown = frames.iter().map(|frame| {
            // JupyterLab has no list of threads, so each frame says whose it is.
            let ((path, line), name) =
                (state.cells.locate(&frame.line), format!("{} ({thread})", frame.function));
            json!({"id": frame.id, "name": name, "line": line, "column": 1, "source": {"path": path}})
        });
        Ok(json!({"stackFrames": shown.collect::<Value>(), "totalFrames": frames.len()}))
    }

    fn entries(&self, question: Question, form: impl Fn(Entry) -> Value) -> Body {
        match self.ask(question)? {
            Answer::Entries(entries) => Ok(entries.into_iter().map(form).collect()),
            other => unexpected(other),
        }
    }

    fn evaluate(&self, expression: &str, arguments: &Value) -> Body {
        let answer = self.ask(Question::Evaluate(expression.into(), number(&arguments["frameId"])));
        // JupyterLab's console also asks for completions, in Python.
        let is_typed = arguments["context"] == "repl" && !expression.contains("frame.f_locals");
        if let (Err(why), true) = (&answer, is_typed) {
            self.state().notes.push(format!("The debugger cannot evaluate `{}`: {why}.", expression.trim()));
        }
        match &answer? {
            Answer::Entries(entries) if let [it] = &entries[..] => {
                Ok(json!({"result": it.value, "type": it.c_type, "variablesReference": it.children}))
            }
            Answer::Thread(shape, thread) => Ok(
                json!({"result": format!("Now in {}.", thread_name(*thread, Some(*shape))), "variablesReference": 0}),
            ),
            other => unexpected(other.clone()),
        }
    }
}
