//! Some peers listen on every interface, whatever they are told. Their tests run where loopback is
//! the only one, and where what they mount stays their own.

use std::process::Command;

const MARK: &str = "WEIR_IS_ISOLATED";

/// Runs this test again in namespaces of its own, where the loopback interface also has
/// the address 192.0.2.1, since Dubbo will not register 127.0.0.1.
pub fn isolated(test: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    let script = r#"PATH=$PATH:/usr/sbin; ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$@""#;
    command
        .args(["--net", "--mount", "sh", "-c", script, "sh"])
        .arg(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "--include-ignored",
        "--nocapture",
        std::thread::current().name().unwrap(),
    ]);
    let output = command.env(MARK, "1").output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
    print!("{stdout}");
}
