//! What one run of a tool takes.

use std::{
    fs::{self, File},
    process::Stdio,
    time::{Duration, Instant},
};

use weir_tests::{Project, memory};

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Runs `p.yaml` from start to exit, with standard output discarded.
pub(crate) fn run_weir(project: &Project) -> Cost {
    let (log, mut command) = (project.path("log"), project.command("run p.yaml --once"));
    command.stdout(Stdio::null()).stderr(File::create(&log).unwrap());
    let (began, cpu_before, mut peak_mib) = (Instant::now(), cpu_of_children(), 0.0);
    let mut weir = command.spawn().unwrap();
    while let Some(so_far) = memory(weir.id(), "VmHWM") {
        peak_mib = so_far;
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = began.elapsed().as_secs_f64();
    assert!(weir.wait().unwrap().success(), "{}", fs::read_to_string(log).unwrap());
    Cost { seconds, cpu_seconds: cpu_of_children() - cpu_before, peak_mib }
}

/// In seconds, of those that have ended.
fn cpu_of_children() -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let status = fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = status.rsplit(')').next().unwrap().split_whitespace().skip(13).take(2);
    ticks.map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}
