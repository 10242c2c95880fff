//! A small disk that can be filled. Only an [`isolated`](crate::isolated) test may mount one.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
    process::Command,
};

use crate::server::{command, scratch, succeed};

pub struct Disk(PathBuf);

impl Disk {
    pub fn new(mib: u32) -> Self {
        let (folder, options) = (scratch(), format!("size={mib}m,mode=777"));
        succeed(Command::new("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(&folder));
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes a folder that belongs to the servers' user.
    pub fn folder(&self, name: &str) -> PathBuf {
        succeed(command("mkdir", &self.0).arg(name));
        self.path(name)
    }

    pub fn while_full(&self, work: impl FnOnce()) {
        let mut filler = File::create(self.path("filler")).unwrap();
        let error = io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        drop(filler);
        work();
        fs::remove_file(self.path("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).status());
        drop(fs::remove_dir(&self.0));
    }
}
