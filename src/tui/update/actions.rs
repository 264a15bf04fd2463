//! What each key's action does.

use ratatui::text::Text;
use ratatui_textarea::TextArea;

use super::Update;
use crate::model::action::{Action, Control, ControlRequest, ResumeFlags};
use crate::model::event::EventLevel;
use crate::model::ids::Target;
use crate::model::status::PolicyState;
use crate::model::text::counted;
use crate::system::service::ServiceOperation;
use crate::tui::app::Sort;
use crate::tui::form::FormField;
use crate::tui::keys::KeyAction;
use crate::tui::message::{Content, Effect, Page, Task};
use crate::tui::obstacles;
use crate::tui::overlay::{Field, Overlay, text_field};
use crate::tui::reader::Goal;
use crate::tui::rows::needs_you;
use crate::tui::tab::Tab;

const SPEEDS: [u32; 7] = [1, 2, 5, 10, 30, 120, 600];

impl Update<'_> {
    pub(super) fn act(&mut self, action: KeyAction) {
        if self.app.overlay.is_some() {
            return self.act_in_overlay(action);
        }
        if let Some(why) = obstacles::obstacle(self.app, action) {
            return self.toast(Err(why));
        }
        if self.act_in_reader(action) || self.act_on_any_session(action) {
            return;
        }
        match action {
            KeyAction::Move(by) => {
                self.select(self.app.selection().index.saturating_add_signed(by));
            }
            KeyAction::Page(by) => {
                let page = self.app.layout.borrow().document.height.saturating_sub(3).max(1);
                self.scroll_document(by * page as isize);
            }
            KeyAction::Show(tab) => self.show(tab),
            KeyAction::CycleTab(by) => {
                self.show(Tab::ALL[(self.app.tab as usize + by) % Tab::ALL.len()]);
            }
            KeyAction::Quit => self.quit(),
            KeyAction::Suspend => self.effects.push(Effect::Suspend),
            KeyAction::Help => self.open_pager("Keys", Content::Help),
            KeyAction::Problems => self.open_pager("Problems", Content::Problems),
            KeyAction::Policies => self.app.overlay = Some(Overlay::Policies { index: 0 }),
            KeyAction::Executions => {
                let first = self.app.selected_session().map(|session| session.session_id.clone());
                self.open_pager("Executions", Content::Executions(first));
            }
            KeyAction::Log => self.open_page("Log".into(), Page::Log),
            KeyAction::StatusFile => self.open_page("Status document".into(), Page::StatusFile),
            KeyAction::Refresh => self.run(Task::Perform(Action::Refresh)),
            KeyAction::TakeOver => self.run(Task::TakeOver),
            KeyAction::Service(ServiceOperation::Stop) => self.ask(
                "Stop the service",
                "Nothing watches your agents until it is started again.".into(),
                Task::Service(ServiceOperation::Stop),
            ),
            KeyAction::Service(verb) => self.run(Task::Service(verb)),
            KeyAction::Away => {
                self.app.away = true;
                self.run(Task::Away(true));
            }
            KeyAction::OpenPending => self.answer_pending(),
            KeyAction::New => self.open_form(),
            KeyAction::Restore => self.run(Task::ListRestorable(true)),
            KeyAction::SearchTools => self.app.history.searches_tools ^= true,
            KeyAction::Filter => {
                self.app.overlay = Some(Overlay::Filter(text_field(self.filter()).into()));
            }
            KeyAction::ClearFilter => {
                self.filter().clear();
                self.app.marked.clear();
                if self.app.tab == Tab::Events {
                    self.app.lowest_level = None;
                    self.app.event_session = None;
                }
            }
            KeyAction::Sort => {
                self.app.sort = Sort::ALL[(self.app.sort as usize + 1) % Sort::ALL.len()];
            }
            KeyAction::ShowEnded => self.app.show_ended ^= true,
            KeyAction::NextNeedingYou => {
                let (rows, from) = (self.app.session_rows(), self.app.selection().index);
                let is_wanted = |at: &usize| {
                    rows[*at].node.subagent.is_none() && needs_you(rows[*at].node.session)
                };
                let next = (1..=rows.len()).map(|step| (from + step) % rows.len()).find(is_wanted);
                self.select(next.unwrap_or(from));
            }
            KeyAction::Fold(open) => self.fold(open),
            KeyAction::Level => {
                self.app.lowest_level = match self.app.lowest_level {
                    None => Some(EventLevel::Warn),
                    Some(EventLevel::Warn) => Some(EventLevel::Critical),
                    Some(_) => None,
                };
            }
            KeyAction::OnlySession if self.app.event_session.is_some() => {
                self.app.event_session = None;
            }
            KeyAction::OnlySession => {
                let event = self.app.selected_event();
                self.app.event_session = event.and_then(|event| event.session_id.clone());
            }
            KeyAction::FullText => {
                if let Some(event) = self.app.selected_event() {
                    self.open_pager("Event", Content::Event(event.clone()));
                }
            }
            KeyAction::OpenInEditor if self.app.tab == Tab::Config => self.effects.extend(
                self.app.status.config_file.as_ref().map(|file| Effect::Edit((&file.path).into())),
            ),
            KeyAction::GroupBy | KeyAction::NextPeriod => self.regroup(action),
            KeyAction::EditSetting => self.edit_setting(),
            KeyAction::ResetSetting => self.reset_setting(),
            KeyAction::Play | KeyAction::Step(_) | KeyAction::Speed(_) => self.steer_replay(action),
            _ => self.act_on_session(action),
        }
    }

    fn act_on_session(&mut self, action: KeyAction) {
        let Some(session) = self.app.selected_session() else { return };
        let (id, label) = (session.session_id.clone(), session.label());
        let handoff =
            session.handoff.as_ref().map(|handoff| handoff.path.clone()).unwrap_or_default();
        let row = if self.app.tab == Tab::Sessions || self.app.reader.is_some() {
            self.app.selected_row()
        } else {
            None
        };
        let target = row.as_ref().map_or_else(|| Target::from(&id), |row| row.node.target());
        let mut rows = self.app.marked_rows();
        if rows.is_empty() {
            rows.extend(row);
        }
        let switches_model = rows.iter().all(|row| row.node.controls().retry_with_model.available);
        let targets: Vec<Target> = rows.iter().map(|row| row.node.target()).collect();
        let is_ended = session.is_ended();
        let is_unread = session.unread && target.subagent.is_none();
        if matches!(action, KeyAction::Inspect | KeyAction::ViewPane) && session.unread {
            self.effects.push(Task::LookedAt(id.clone()).into());
        }
        match action {
            KeyAction::Focus if self.app.tab == Tab::Events => {
                self.app.show_ended |= is_ended;
                self.app.tab = Tab::Sessions;
                self.app.session_filter.clear();
                let keys = self.app.row_keys(Tab::Sessions);
                self.select(keys.iter().position(|key| **key == *id).unwrap_or_default());
                self.act(KeyAction::Focus);
            }
            KeyAction::Focus if is_ended => self.offer_reopen(id),
            KeyAction::Focus => self.run(Task::Perform(Action::Focus(id))),
            KeyAction::Answer => self.open_answer(id),
            KeyAction::Mark => {
                if !self.app.marked.remove(&target) {
                    self.app.marked.insert(target);
                }
                self.select(self.app.selection().index + 1);
            }
            KeyAction::Handoff => self.confirm_all(targets, &Control::Handoff),
            KeyAction::Stop => self.confirm_all(targets, &Control::Stop),
            KeyAction::Interrupt => self.confirm_all(targets, &Control::Interrupt),
            KeyAction::Message => self.open_compose(targets, false),
            KeyAction::FollowUp => self.open_compose(targets, true),
            KeyAction::Retry if switches_model => {
                self.app.overlay = Some(Overlay::Retry { targets, input: text_field("").into() });
            }
            KeyAction::Retry => self.confirm_retry(targets, ""),
            KeyAction::Inspect => {
                let title = match &target.subagent {
                    Some(subagent) => format!("{label} · {subagent}"),
                    None => label,
                };
                self.open_reader(target, title, is_unread.then_some(Goal::Unread));
            }
            KeyAction::ViewPane => self.open_page(format!("{label} · read-only"), Page::Pane(id)),
            KeyAction::OpenInEditor => self.effects.push(Effect::Edit(handoff.into())),
            KeyAction::Copy => {
                self.toast(Ok(format!("Copied {handoff}")));
                self.effects.push(Effect::Copy(handoff));
            }
            KeyAction::Resume => {
                let keeping = ResumeFlags::WhatIsSafe;
                self.run(Task::Offer(Action::Resume {
                    session: id,
                    keeping,
                    agent: None,
                    by_agent: false,
                }));
            }
            _ => {}
        }
    }

    /// Opens the confirm dialog for a retry. `line` is the typed model and then the effort. Either
    /// is left unchanged if it is missing or `-`.
    fn confirm_retry(&mut self, targets: Vec<Target>, line: &str) {
        let mut words = line.split_whitespace().map(|word| (word != "-").then(|| word.to_owned()));
        let (model, effort) = (words.next().flatten(), words.next().flatten());
        self.confirm_all(targets, &Control::Retry { model, effort });
    }

    fn confirm_all(&mut self, targets: Vec<Target>, control: &Control) {
        let request = |target| ControlRequest::new(target, control.clone());
        self.confirm(targets.into_iter().map(request).collect());
    }

    /// Quits, but first says so if messages would be left waiting for a yes that nobody gives.
    fn quit(&mut self) {
        let held =
            self.app.status.pending.iter().filter(|pending| pending.needs_confirmation).count();
        if held == 0 || self.app.replay.is_some() {
            return self.effects.push(Effect::Quit);
        }
        let text = format!(
            "Still waiting for your yes: {}. Nothing that is held goes out after you quit, until you confirm it here or with `agent-watchdog pending confirm`.\n\nTo decide now, press n and then c. To let automatic messages go, press n and then a, and leave the TUI open.",
            counted(held, "message")
        );
        self.ask("Quit?", text, Effect::Quit);
    }

    fn act_in_overlay(&mut self, action: KeyAction) {
        let moved = |index: usize, by: isize, count: usize| {
            index.saturating_add_signed(by).min(count.saturating_sub(1))
        };
        let policies = &self.app.status.policies;
        match (self.app.overlay.as_mut(), action) {
            (Some(overlay), KeyAction::ClearLine) => {
                overlay.input().map(TextArea::delete_line_by_head);
                self.typed();
            }
            (Some(overlay), KeyAction::NewLine | KeyAction::OpenInEditor) => {
                if let Overlay::New(form) = overlay {
                    form.field = FormField::Prompt;
                }
                let Some(input) = overlay.input() else { return };
                if action == KeyAction::NewLine {
                    input.insert_newline();
                    return self.typed();
                }
                self.effects.push(Effect::EditText(input.lines().join("\n")));
            }
            (Some(Overlay::Confirm(_)), _) => self.act_in_confirm(action),
            (Some(Overlay::Answer(_)), _) => self.act_in_answer(action),
            (Some(Overlay::New(_)), _) => self.act_in_form(action),
            (Some(Overlay::Restore(_)), _) => self.act_in_restore(action),
            (Some(Overlay::Compose(_)), KeyAction::Submit) => self.review_message(),
            (Some(Overlay::Search(input)), KeyAction::Submit) => {
                let words = input.lines().concat();
                self.search(&words);
            }
            (Some(Overlay::Pager(_)), KeyAction::Stop | KeyAction::Retry) => {
                match obstacles::obstacle(self.app, KeyAction::Away) {
                    Some(why) => self.toast(Err(why)),
                    None => self.pick_from_executions(action),
                }
            }
            (Some(Overlay::Pick { options, index, .. }), KeyAction::Move(by)) => {
                *index = moved(*index, by, options.len());
            }
            (Some(Overlay::Pick { options, index, .. }), KeyAction::Submit) => {
                let task = options[*index].1.clone();
                self.close_with(task);
            }
            (Some(Overlay::Filter(_)), KeyAction::Close) => {
                self.filter().clear();
                self.app.overlay = None;
            }
            (_, KeyAction::Close) | (Some(Overlay::Filter(_)), KeyAction::Submit) => {
                self.app.overlay = None;
            }
            (Some(Overlay::Question { effect, .. }), KeyAction::Yes) => {
                self.effects.push(effect.clone());
                self.app.overlay = None;
            }
            (Some(Overlay::Pager(pager)), KeyAction::Move(by)) => {
                let scroll = pager.scroll.get().min(pager.end.get()).saturating_add_signed(by);
                let follows_end = scroll >= pager.end.get() && by > 0;
                pager.scroll.set(if follows_end { usize::MAX } else { scroll });
            }
            (Some(Overlay::Retry { targets, input }), KeyAction::Submit) => {
                let (targets, line) = (targets.clone(), input.lines().concat());
                self.confirm_retry(targets, &line);
            }
            (Some(Overlay::Policies { index }), KeyAction::Move(by)) => {
                *index = moved(*index, by, policies.len());
            }
            (Some(Overlay::Policies { index }), KeyAction::Toggle) => {
                let policy = policies.get(*index);
                if let Some(why) = self.app.engine_obstacle() {
                    self.toast(Err(why.into()));
                } else if let Some(policy) = policy {
                    let paused = policy.state == PolicyState::Active;
                    self.run(Task::Perform(Action::Pause { policy: policy.name.clone(), paused }));
                }
            }
            (Some(Overlay::Setting(_)), KeyAction::Submit) => self.save_setting(),
            (Some(Overlay::Setting(editor)), _) => {
                let several = editor.spec.kind.is_list();
                if let Field::Choices { chosen, index, .. } = &mut editor.field {
                    if let KeyAction::Move(by) = action {
                        *index = moved(*index, by, chosen.len());
                    }
                    for (at, tick) in chosen.iter_mut().enumerate() {
                        if !several {
                            *tick = at == *index;
                        } else if at == *index && action == KeyAction::Toggle {
                            *tick = !*tick;
                        }
                    }
                }
                self.check_setting();
            }
            _ => {}
        }
    }

    fn show(&mut self, tab: Tab) {
        self.app.tab = tab;
        self.app.reader = None;
        match tab {
            _ if self.app.replay.is_some() => {}
            Tab::Config => self.run(Task::ReadSettings),
            Tab::Handoffs => self.run(Task::FindHandoffs),
            Tab::Spend => self.app.spend.asked = None,
            Tab::History => self.app.history.asked = None,
            Tab::Sessions | Tab::Events => {}
        }
    }

    pub(super) fn ask(&mut self, title: &'static str, text: String, effect: impl Into<Effect>) {
        self.app.overlay = Some(Overlay::Question { title, text, effect: effect.into() });
    }

    pub(super) fn open_pager(&mut self, title: &str, content: Content) {
        self.app.overlay = Some(Overlay::pager(title, content, None));
    }

    pub(super) fn open_page(&mut self, title: String, page: Page) {
        self.app.overlay =
            Some(Overlay::pager(title, Content::Text(Text::raw("Loading…")), Some(page.clone())));
        self.run(Task::Load(page));
    }

    /// Shows or hides the selected row's subagents; `None` toggles. Hiding on a row with none shown
    /// folds the row's whole session, and selects that session.
    fn fold(&mut self, open: Option<bool>) {
        let Some(row) = self.app.selected_row() else { return };
        let (key, session_key, is_leaf) =
            (row.key(), row.node.session.session_id.to_string(), row.node.is_leaf());
        match (open.unwrap_or(!is_leaf && !self.app.unfolded.contains(&key)), is_leaf) {
            (true, false) => _ = self.app.unfolded.insert(key),
            (true, true) => {}
            (false, _) if self.app.unfolded.remove(&key) => {}
            (false, _) => {
                self.app.unfolded.remove(&session_key);
                self.app.selections[Tab::Sessions as usize].key = Some(session_key);
            }
        }
    }

    fn steer_replay(&mut self, action: KeyAction) {
        let Some(replay) = &mut self.app.replay else { return };
        match action {
            KeyAction::Step(by) => {
                replay.playing = false;
                replay.player.seek(replay.player.position().saturating_add_signed(by));
            }
            KeyAction::Speed(true) => {
                replay.speed =
                    SPEEDS.into_iter().find(|speed| *speed > replay.speed).unwrap_or(replay.speed);
            }
            KeyAction::Speed(false) => {
                replay.speed = SPEEDS.into_iter().rfind(|speed| *speed < replay.speed).unwrap_or(1);
            }
            _ if replay.player.is_at_end() && !replay.playing => {
                replay.playing = true;
                replay.player.seek(1);
            }
            _ => replay.playing ^= true,
        }
        self.show_frame();
    }
}
