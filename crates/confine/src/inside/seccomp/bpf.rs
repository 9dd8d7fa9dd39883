//! Compiles rules to classic BPF. The seccompiler crate cannot be used, because it has no action
//! for a listener and gives a whole filter one action.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;

// Offsets in `struct seccomp_data`. An argument's low half comes first on both architectures.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    Allow,
    Fail(i32),
    /// Ask the host.
    Gate,
}

/// Holds if the masked low half of an argument has a value. The kernel ignores the high half of
/// every argument that is tested here, so a filter that looked at it could be misled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Test {
    pub argument: u32,
    pub mask: u32,
    pub value: u32,
}

/// The action of the first test that holds, or else `otherwise`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Rule {
    pub cases: Vec<(Test, Action)>,
    pub otherwise: Action,
}

pub(super) type Rules = BTreeMap<u32, Rule>;
pub(super) type Program = Vec<libc::sock_filter>;

/// The rule for calls that are not listed. Given `ENOSYS`, a newer libc falls back to an older
/// call.
static UNKNOWN: Rule = Rule { cases: Vec::new(), otherwise: Action::Fail(libc::ENOSYS) };

/// `gate` is the kernel's action for [`Action::Gate`].
pub(super) fn compile(rules: &Rules, gate: u32) -> Program {
    // The last range reaches to the top, so it takes in the x32 numbers too.
    let end = rules.keys().last().map_or(0, |last| last + 1);
    let mut ranges: Vec<_> =
        (0..=end).map(|number| (number, rules.get(&number).unwrap_or(&UNKNOWN))).collect();
    ranges.dedup_by(|next, first| next.1 == first.1);

    let mut program = vec![
        statement(BPF_LD | BPF_W | BPF_ABS, ARCH),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
        statement(BPF_LD | BPF_W | BPF_ABS, NUMBER),
    ];
    program.extend(search(&ranges, gate));
    program
}

/// A binary search for the range that holds the call's number.
fn search(ranges: &[(u32, &Rule)], gate: u32) -> Program {
    if let [(_, rule)] = ranges {
        return decide(rule, gate);
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    let (pivot, low) = (high[0].0, search(low, gate));
    let branch = match u8::try_from(low.len()) {
        Ok(skip) => vec![jump(BPF_JGE, pivot, skip, 0)],
        Err(_) => vec![jump(BPF_JGE, pivot, 0, 1), statement(BPF_JMP | BPF_JA, low.len() as u32)],
    };
    [branch, low, search(high, gate)].concat()
}

fn decide(rule: &Rule, gate: u32) -> Program {
    let answer = |action| match action {
        Action::Allow => statement(BPF_RET, libc::SECCOMP_RET_ALLOW),
        Action::Fail(errno) => statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32),
        Action::Gate => statement(BPF_RET, gate),
    };
    let mut program = Vec::new();
    for (test, action) in &rule.cases {
        program.push(statement(BPF_LD | BPF_W | BPF_ABS, ARGUMENTS + 8 * test.argument));
        if test.mask != u32::MAX {
            program.push(statement(BPF_ALU | BPF_AND, test.mask));
        }
        program.extend([jump(BPF_JEQ, test.value, 0, 1), answer(*action)]);
    }
    program.push(answer(rule.otherwise));
    program
}

fn statement(code: u32, k: u32) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> libc::sock_filter {
    libc::sock_filter { jt, jf, ..statement(BPF_JMP | comparison, k) }
}

#[cfg(test)]
mod tests {
    use super::super::policy::{Kernel, rules};
    use super::*;
    use crate::Isolation;

    /// Runs the few instructions that `compile` emits, as the kernel would.
    fn evaluate(program: &Program, arch: u32, number: u32, arguments: [u32; 6]) -> u32 {
        let (mut at, mut register) = (0, 0);
        loop {
            let libc::sock_filter { code, jt, jf, k } = program[at];
            at += 1;
            match u32::from(code) {
                BPF_RET => return k,
                code if code == BPF_LD | BPF_W | BPF_ABS => {
                    register = match k {
                        NUMBER => number,
                        ARCH => arch,
                        _ => arguments[(k - ARGUMENTS) as usize / 8],
                    };
                }
                code if code == BPF_ALU | BPF_AND => register &= k,
                code if code == BPF_JMP | BPF_JA => at += k as usize,
                code => {
                    let holds =
                        if code == BPF_JMP | BPF_JEQ { register == k } else { register >= k };
                    at += usize::from(if holds { jt } else { jf });
                }
            }
        }
    }

    #[test]
    fn the_program_decides_as_the_rules_do() {
        use Isolation::{Landlock, Namespaces};
        for (isolation, landlock_abi) in
            [(Namespaces, 0), (Namespaces, 3), (Landlock, 1), (Landlock, 3)]
        {
            let rules = rules(isolation, Kernel { landlock_abi, gvisor: landlock_abi == 0 }, 1000);
            let program = compile(&rules, libc::SECCOMP_RET_USER_NOTIF);
            for number in (0..600).chain([0x4000_0000, 0x4000_0001, u32::MAX]) {
                let rule = rules.get(&number).unwrap_or(&UNKNOWN);
                for value in rule.cases.iter().map(|(test, _)| test.value).chain([0, 7, u32::MAX]) {
                    let case = rule.cases.iter().find(|(test, _)| value & test.mask == test.value);
                    let expected = match case.map_or(rule.otherwise, |(_, action)| *action) {
                        Action::Allow => libc::SECCOMP_RET_ALLOW,
                        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
                        Action::Gate => libc::SECCOMP_RET_USER_NOTIF,
                    };
                    assert_eq!(evaluate(&program, AUDIT_ARCH, number, [value; 6]), expected);
                }
            }
        }
    }

    #[test]
    fn another_architectures_calls_kill_the_process() {
        const I386: u32 = 0x4000_0003;
        let kernel = Kernel { landlock_abi: 0, gvisor: false };
        let program = compile(&rules(Isolation::Namespaces, kernel, 1000), 0);
        assert_eq!(evaluate(&program, I386, 0, [0; 6]), libc::SECCOMP_RET_KILL_PROCESS);
    }
}
