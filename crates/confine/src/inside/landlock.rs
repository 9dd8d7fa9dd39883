//! Landlock: which files a cell may read and write. Newer kernels also bar it from TCP, and from
//! signals and sockets outside itself, all of which the seccomp filter bars on any kernel. The
//! filter also makes up for what versions 1 and 2 lack.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};

use crate::error::{Context, Result};
use crate::link::Settings;
use crate::{Isolation, sys};

/// The first version that lets a file be renamed or linked into another folder.
pub(super) const MOVING_ABI: i32 = 2;
/// The first version that keeps a process from truncating any file that it can name.
pub(super) const TRUNCATING_ABI: i32 = 3;
/// The newest version whose rights are known here.
const MAX_ABI: i32 = 9;

/// The Landlock version that cells use, or 0 if the kernel has none that will do.
pub(super) fn abi(settings: &Settings) -> i32 {
    // With namespaces there may be no gate, through which the host moves files for version 1.
    let least = if settings.isolation == Isolation::Namespaces { MOVING_ABI } else { 1 };
    // A setting can make a cell use an older version, but cannot turn Landlock off.
    let most = settings.max_landlock_abi.unwrap_or(MAX_ABI).clamp(least, MAX_ABI);
    let abi = sys::landlock_abi().min(most);
    if abi < least { 0 } else { abi }
}

pub(super) fn require(settings: &Settings) -> Result<()> {
    match abi(settings) {
        0 => Err("the kernel offers no Landlock"),
        _ => Ok(()),
    }
    .context("use Landlock")
}

/// Rules that are being gathered. Everything that they do not allow is denied.
#[derive(Debug)]
pub(super) struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Rules {
    pub(super) fn new(abi: i32) -> Result<Self> {
        let abi = ABI::from(abi);
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi));
        if abi >= ABI::V4 {
            ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(abi)));
        }
        if abi >= ABI::V6 {
            ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::from_all(abi)));
        }
        Ok(Self {
            ruleset: ruleset.and_then(Ruleset::create).context("create Landlock rules")?,
            abi,
        })
    }

    pub(super) fn allow_reading(&mut self, path: &Path) -> Result<()> {
        self.allow(path, AccessFs::from_read(self.abi))
    }

    pub(super) fn allow_writing(&mut self, path: &Path) -> Result<()> {
        let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
        self.allow(path, AccessFs::from_all(self.abi) & !devices)
    }

    fn allow(&mut self, path: &Path, mut access: BitFlags<AccessFs>) -> Result<()> {
        if !path.is_dir() {
            access &= AccessFs::from_file(self.abi);
        }
        let handle = PathFd::new(path).context("write a Landlock rule")?;
        (&mut self.ruleset)
            .add_rule(PathBeneath::new(handle, access))
            .map(drop)
            .context(format_args!("write a Landlock rule for {}", path.display()))
    }

    pub(super) fn enforce(self) -> Result<()> {
        match self.ruleset.restrict_self().context("enforce Landlock")?.ruleset {
            RulesetStatus::FullyEnforced => Ok(()),
            _ => Err("the kernel left some rules out").context("enforce Landlock"),
        }
    }
}
