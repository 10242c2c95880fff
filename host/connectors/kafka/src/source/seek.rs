//! Where reading begins.

use weir_manifest::{KafkaStart, Start};
use weir_model::{Error, Result};

use super::Topics;
use crate::partition::{self, Offsets, Partition, Stored};

impl Topics {
    /// What the manifest's `start` comes to.
    pub(super) fn first_run(&self, partitions: &[Partition]) -> Result<Stored> {
        let starts = match &self.plan.start {
            Some(KafkaStart::Time(seconds)) => self.probe.since(partitions, *seconds)?,
            Some(KafkaStart::Group(group)) => Some(self.probe.committed(partitions, group)?)
                .filter(|it| !it.is_empty())
                .ok_or_else(|| {
                    Error::misconfigured(format!("group `{group}` has no offset in these topics"))
                        .help("check the name in `start`")
                })?,
            None => Offsets::new(),
        };
        Ok(Stored { starts, ..Stored::default() })
    }

    /// Refuses offsets that the brokers do not have.
    pub(super) fn start(
        &self,
        partitions: &[Partition],
        stored: &Stored,
        warnings: &mut Vec<Error>,
    ) -> Result<Offsets> {
        let (beginnings, mut offsets) = (self.probe.beginnings(partitions)?, Offsets::new());
        for (partition, &first) in &beginnings {
            let next = stored.offsets.get(partition).or(stored.starts.get(partition)).copied();
            if next.is_none() && first > 0 {
                warnings.push(Error::misconfigured(format!("{partition} is read from offset {first}, as Kafka has removed the messages before it"))
                    .help("rows that have not changed since are missing from the target, unless it has them already"));
            }
            offsets.insert(partition.clone(), next.unwrap_or(first));
        }
        self.check(&offsets, &beginnings).map(|()| offsets)
    }

    /// The offsets that a person wrote, for some partitions or for all.
    pub(super) fn find(&self, position: &str) -> Result<Offsets> {
        let partitions = self.probe.partitions(&self.plan.topics)?;
        let listed = partition::parse(position)
            .filter(|it| !it.is_empty() && it.keys().all(|it| partitions.contains(it)));
        match (&*position.trim().to_lowercase(), listed) {
            ("earliest", _) => self.probe.beginnings(&partitions),
            ("latest", _) => self.probe.ends(&partitions),
            (_, Some(offsets)) => {
                let beginnings = self.probe.beginnings(&partitions)?;
                let ends = self.probe.ends(&partitions)?;
                match outside(&offsets, &beginnings, &ends).first() {
                    Some(&it) => Err(Error::invalid(format!(
                        "{it} goes from offset {} to {}",
                        beginnings[it], ends[it]
                    ))),
                    None => Ok(offsets),
                }
            }
            (_, None) => {
                let seconds = Start::seconds(position).map_err(|_| {
                    Error::invalid(format!("`{position}` is no position in this pipeline's topics"))
                        .help("write `earliest`, `latest`, a time with its zone, or `TOPIC/PARTITION:OFFSET` with commas between several")
                })?;
                self.probe.since(&partitions, seconds)
            }
        }
    }

    fn check(&self, offsets: &Offsets, beginnings: &Offsets) -> Result<()> {
        let ends = self.probe.ends(&Vec::from_iter(offsets.keys().cloned()))?;
        let lost = outside(offsets, beginnings, &ends);
        let Some(&partition) = lost.first() else { return Ok(()) };
        let next = offsets[partition];
        let first = beginnings[partition];
        let end = ends[partition];
        let Partition { topic, number } = partition;
        let cause = match next < first {
            true => format!(
                "retention has removed offsets {next} to {} of topic {topic}, partition {number}, before they were loaded",
                first - 1
            ),
            false => format!(
                "topic {topic}, partition {number} ends at offset {end}, before {next}: it has been made anew, or has lost messages"
            ),
        };
        let oldest = lost.into_iter().map(|it| (it.clone(), beginnings[it])).collect();
        Err(Error::fatal(cause).help(format!(
            "to go on from the oldest message that is left, run `weir position FILE --set {}`; then have the producer send its tables again",
            partition::spell(&oldest)
        )))
    }
}

/// The partitions whose offsets the brokers do not have.
fn outside<'a>(offsets: &'a Offsets, beginnings: &Offsets, ends: &Offsets) -> Vec<&'a Partition> {
    offsets.keys().filter(|it| !(beginnings[*it]..=ends[*it]).contains(&offsets[*it])).collect()
}
