//! Ends commands, and whatever they have started, when graphrun ends in any way.
//!
//! No handler runs on SIGKILL, so another process must do this: a shell leads the commands' process
//! group, waits until graphrun's end of a pipe closes, and then kills the group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

const SCRIPT: &str = "trap '' HUP INT TERM TTIN TTOU; read -r line; kill -s KILL 0";

static GROUP_LEADER: LazyLock<io::Result<Child>> = LazyLock::new(|| {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
});

/// Keeps a command from outliving this process. The command can then no longer read from the
/// terminal.
pub fn end_with_graphrun(command: &mut Command) -> Result<&mut Command> {
    let leader = GROUP_LEADER.as_ref().map_err(|error| anyhow!("cannot run /bin/sh: {error}"))?;
    Ok(command.process_group(leader.id().try_into()?))
}
