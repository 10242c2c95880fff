//! Keeps a connection, and has folders seen to as they call for it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tracing::{info, warn};
use weir_model::{Conditions, Error, Result};

use super::{
    Retirement, SETTLING, Shared,
    agenda::{Agenda, Urgency},
    pass::{Notes, Pass, Passed},
    report::Report,
};
use crate::{
    instance::Service,
    protocol::{self, AT_ONCE, Connection, Notice, Notices, Role, lock},
};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// How often the record is read, for `weir retire`.
const TICK: Duration = Duration::from_secs(1);
/// Most rounds read only the folders that should have copies. One in this many reads them all.
const ROUNDS_PER_SURVEY: u32 = 20;

pub(super) async fn run(shared: Arc<Shared>, conditions: Conditions) {
    let mut steward = Steward {
        report: Report::new(conditions, &shared.plan.registry),
        shared,
        agenda: Agenda::new(),
        notes: HashMap::new(),
        work: JoinSet::new(),
        leftovers: None,
        retirement: None,
        previous: None,
        failures: 0,
    };
    loop {
        let (sender, notices) = Notices::new();
        let role = Role::Holder(steward.shared.pipeline.clone());
        let error = match steward.shared.protocol.connect(role, sender.clone()).await {
            Ok(connection) => steward.serve(connection, notices).await,
            Err(error) => error,
        };
        steward.report.fail(None, error);
        steward.publish(false);
        sleep(steward.next_delay()).await;
    }
}

struct Steward {
    shared: Arc<Shared>,
    report: Report,
    agenda: Agenda,
    notes: HashMap<Service, Notes>,
    work: JoinSet<Done>,
    /// `None` until the first survey.
    leftovers: Option<Leftovers>,
    retirement: Option<Retirement>,
    /// It may still be keeping copies alive, so it stays until the next has tried them all.
    previous: Option<Arc<dyn Connection>>,
    /// In a row.
    failures: u32,
}

enum Done {
    Pass(Box<Pass>, Result<Passed>),
    /// The folders that have copies, and how many copies they have.
    Survey(Result<(HashSet<Service>, usize)>),
}

/// The copies that were there when the source had first been read whole.
struct Leftovers {
    /// Those that have yet to be seen to.
    folders: HashSet<Service>,
    /// When those that no row accounts for may go.
    time: Instant,
}

/// What is due on one connection.
struct Schedule {
    round: Instant,
    tick: Instant,
    rounds: u32,
    needs_survey: bool,
    is_surveying: bool,
}

impl Steward {
    /// Returns why the connection was lost.
    async fn serve(
        &mut self,
        connection: Arc<dyn Connection>,
        mut notices: UnboundedReceiver<Notice>,
    ) -> Error {
        self.report.succeed(None);
        self.notes.values_mut().for_each(|notes| notes.filed = None);
        self.begin_round();
        let (now, every) = (Instant::now(), self.shared.plan.registry.every);
        let mut schedule = Schedule {
            round: now + every,
            tick: now,
            rounds: 0,
            needs_survey: true,
            is_surveying: false,
        };
        let error = loop {
            self.plan(&mut schedule, &connection);
            self.dispatch(&connection);
            let is_idle =
                self.agenda.is_clear() && !schedule.needs_survey && !schedule.is_surveying;
            self.previous.take_if(|_| {
                self.failures == 0 && !self.agenda.has_queue() && self.work.is_empty()
            });
            self.publish(is_idle);
            let has_room = self.work.len() < AT_ONCE;
            let times = [
                self.agenda.next_time().filter(|_| has_room),
                (!self.agenda.has_queue()).then_some(schedule.round),
            ];
            tokio::select! {
                Some(notice) = notices.recv() => match notice {
                    Notice::Changed(folder) => self.agenda.add(folder, Urgency::Routine),
                    Notice::Stirred => self.begin_round(),
                    Notice::Listed => {}
                    Notice::Lost(error) => break error,
                },
                Some(Ok(done)) = self.work.join_next() => self.finish(done, &mut schedule),
                () = self.shared.bell.notified() => {}
                () = sleep_until(times.into_iter().flatten().fold(schedule.tick, Instant::min)) => {}
            }
        };
        while let Some(done) = self.work.join_next().await {
            done.into_iter().for_each(|done| self.finish(done, &mut schedule));
        }
        self.previous = Some(connection);
        error
    }

    /// Puts on the agenda whatever has changed or has fallen due.
    fn plan(&mut self, schedule: &mut Schedule, connection: &Arc<dyn Connection>) {
        let now = Instant::now();
        let (changed, is_whole, withdrawal, is_asked) = {
            let mut board = lock(&self.shared.board);
            (
                board.wanted.take_changed(),
                board.wanted.is_whole(),
                board.withdrawal,
                std::mem::take(&mut board.needs_survey),
            )
        };
        changed.into_iter().for_each(|(folder, urgency)| self.agenda.add(folder, urgency));
        let mut needs_all = is_asked;
        if is_asked || schedule.tick <= now {
            schedule.tick = now + TICK;
            needs_all |= self.follow_retirement(withdrawal);
        }
        if needs_all || schedule.round <= now && !self.agenda.has_queue() {
            (schedule.round, schedule.rounds) =
                (now + self.shared.plan.registry.every, schedule.rounds + 1);
            schedule.needs_survey |= needs_all || schedule.rounds.is_multiple_of(ROUNDS_PER_SURVEY);
            self.begin_round();
        }
        if schedule.needs_survey
            && !schedule.is_surveying
            && (is_whole || self.retirement.is_some())
        {
            (schedule.needs_survey, schedule.is_surveying) = (false, true);
            let shared = self.shared.clone();
            let connection = connection.clone();
            let delay = self.delay();
            self.work.spawn(async move {
                sleep(delay).await;
                Done::Survey(survey(&shared, &*connection).await)
            });
        }
    }

    /// Returns whether it has changed.
    fn follow_retirement(&mut self, withdrawal: Option<Retirement>) -> bool {
        let recorded =
            self.shared.record.read().map_or(self.retirement, |record| record.retirement);
        let before = std::mem::replace(&mut self.retirement, withdrawal.or(recorded));
        match (before, self.retirement) {
            (None, Some(_)) if withdrawal.is_some() => info!("withdrawing the copies"),
            (None, Some(_)) => warn!("{}", super::retired()),
            (Some(_), None) => info!("the pipeline is no longer retired"),
            _ => {}
        }
        before != self.retirement
    }

    fn begin_round(&mut self) {
        let board = lock(&self.shared.board);
        for folder in board.wanted.folders().chain(self.notes.keys()) {
            self.agenda.add(folder.clone(), Urgency::Routine);
        }
    }

    fn dispatch(&mut self, connection: &Arc<dyn Connection>) {
        let (now, is_current) = (Instant::now(), Arc::strong_count(&self.shared.currency) > 1);
        while self.work.len() < AT_ONCE
            && let Some(folder) = self.agenda.take(now)
        {
            let leftovers = self.leftovers.as_ref().filter(|_| is_current);
            let mut pass = Box::new(Pass {
                shared: self.shared.clone(),
                connection: connection.clone(),
                notes: self.notes.remove(&folder).unwrap_or_default(),
                strays_go: leftovers.map(|it| {
                    if it.folders.contains(&folder) { it.time } else { it.time.max(now + SETTLING) }
                }),
                retirement: self.retirement,
                is_current,
                folder,
            });
            self.work.spawn(async move {
                let passed = pass.run().await;
                Done::Pass(pass, passed)
            });
        }
    }

    fn finish(&mut self, done: Done, schedule: &mut Schedule) {
        match done {
            Done::Pass(pass, passed) => self.finish_pass(*pass, passed),
            Done::Survey(Ok((folders, count))) => {
                schedule.is_surveying = false;
                self.report.succeed(None);
                folders.iter().for_each(|folder| self.agenda.add(folder.clone(), Urgency::Routine));
                let (guard, board) = (self.shared.plan.guard, lock(&self.shared.board));
                if self.leftovers.is_none() && board.wanted.is_whole() {
                    let is_stopped = guard.stops(count, board.wanted.len());
                    let time =
                        Instant::now() + if is_stopped { guard.wait } else { Duration::ZERO };
                    self.report.held_leftovers = is_stopped.then_some((time, count));
                    self.leftovers = Some(Leftovers { folders, time });
                }
            }
            Done::Survey(Err(error)) => {
                (schedule.is_surveying, schedule.needs_survey) = (false, true);
                self.report.fail(None, error);
                self.failures += 1;
            }
        }
    }

    fn finish_pass(&mut self, Pass { folder, notes, strays_go, .. }: Pass, passed: Result<Passed>) {
        self.agenda.give_back(&folder);
        match passed {
            Ok(Passed { registrations, refusals, again }) => {
                self.failures = 0;
                self.agenda.charge(Duration::from_secs_f64(
                    registrations as f64 / self.shared.plan.instances_per_second as f64,
                ));
                again.into_iter().for_each(|time| self.agenda.revisit_at(time, folder.clone()));
                self.leftovers
                    .iter_mut()
                    .filter(|_| strays_go.is_some())
                    .for_each(|it| _ = it.folders.remove(&folder));
                self.report.succeed(Some(&folder));
                self.report.refuse(&folder, refusals);
            }
            Err(error) => {
                let failing_for = self.report.fail(Some(&folder), error);
                self.agenda.retry_at(
                    Instant::now() + failing_for.clamp(FIRST_DELAY, LONGEST_DELAY),
                    folder.clone(),
                );
                // If all of them fail, they must not do so as fast as they can.
                self.failures += 1;
                self.agenda.charge(if self.failures as usize > AT_ONCE {
                    FIRST_DELAY / 10
                } else {
                    Duration::ZERO
                });
            }
        }
        if !notes.is_empty() {
            self.notes.insert(folder, notes);
        }
    }

    fn publish(&mut self, is_idle: bool) {
        let board = &mut *lock(&self.shared.board);
        (board.failure, board.shortfall) =
            self.report.publish(&board.wanted, self.retirement.is_some());
        board.is_settled |= is_idle && !board.needs_survey && !board.wanted.has_changed();
    }

    fn delay(&self) -> Duration {
        let doublings = self.failures.checked_sub(1);
        doublings.map_or(Duration::ZERO, |it| LONGEST_DELAY.min(FIRST_DELAY * (1 << it.min(6))))
    }

    fn next_delay(&mut self) -> Duration {
        self.failures += 1;
        self.delay().mul_f64(0.75 + fastrand::f64() / 2.0)
    }
}

async fn survey(shared: &Shared, connection: &dyn Connection) -> Result<(HashSet<Service>, usize)> {
    let (mut folders, mut count) = (HashSet::new(), 0);
    protocol::survey(connection, |folder, listing| {
        let own = listing.entries.iter().map(|it| &it.instance).filter(|it| shared.marks.owns(it));
        let spots = HashSet::<_>::from_iter(own.map(|it| it.spot())).len();
        folders.extend((spots > 0).then_some(folder));
        count += spots;
    })
    .await?;
    Ok((folders, count))
}
