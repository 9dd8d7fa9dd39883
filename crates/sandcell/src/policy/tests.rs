use std::fs;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use url::Url;

use super::network::Target;
use super::*;

fn error(builder: PolicyBuilder) -> String {
    builder.build().unwrap_err().to_string()
}

fn allows(policy: &Policy, method: &str, url: &str) -> bool {
    policy.allowed_requests().allows(method, &Target::of(&Url::parse(url).unwrap()).unwrap())
}

fn load(text: &str) -> Result<Policy, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    fs::write(&path, text).unwrap();
    Policy::load(&path).map_err(|it| it.to_string().replace(&format!("{}, ", path.display()), ""))
}

fn token() -> Secret {
    Secret::env("API_TOKEN", "Bearer ")
}

const FULL: &str = r#"network = ["API.example.com", "post api.example.com/search/"]
[mounts]
data = "/"
"sales.csv" = "/no/such\n\u001b[2J\u202efile"
[credentials."api.example.com"]
Authorization = { env = "API_TOKEN", prefix = "Bearer " }
[rules]
"delete_*" = "deny"
refund = { mode = "stage", max = { usd = 150.50 }, max_total = { usd = 1_000 }, max_calls = 9 }
[limits]
seconds = 0.5
memory = "1.5 gb"
"#;

#[test]
fn the_review_is_the_whole_policy() {
    let expected = r"Mounts (read-only)
  data       /
  sales.csv  /no/such\n\u{1b}[2J\u{202e}file (missing)

Network
  api.example.com         GET,HEAD
  api.example.com/search  POST

Credentials (added by the host, over HTTPS or loopback)
  api.example.com  Authorization from $API_TOKEN

Tools (an exact name wins, then the strictest glob)
  delete_*        deny
  refund          stage; usd at most 150.5 per call; usd at most 1000 in all; calls at most 9
  any other tool  allow; ask if it is imported and not read-only

Totals
  each total starts again with the process, unless the session has a stored budget

Limits
  seconds      0.5 s
  memory       1500 MB
  disk         1 GiB
  value        256 MiB
  output       10 MiB
  calls        10000
  concurrency  64
  threads      64
  processes    0";
    assert_eq!(load(FULL).unwrap().to_string(), expected);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    assert_eq!(load(&format!("\u{feff}{}", FULL.replace('\n', "\r\n"))), Ok(load(FULL).unwrap()));
}

#[test]
fn a_mistake_in_a_file_has_its_line_and_its_fix() {
    let cases = [
        ("\n[limts]", r#"line 2: unknown key "limts"; did you mean "limits"?"#),
        ("[limits]\nmemroy = 1", r#"line 2: unknown limit "memroy"; did you mean "memory"?"#),
        ("[rules]\nx = 'alow'", r#"line 2: unknown mode "alow"; did you mean "allow"?"#),
        ("[rules.x]\nmax_call = 1", r#"line 2: unknown key "max_call"; did you mean "max_calls"?"#),
        ("[limits]\ndisk = true", "line 2: expected a number, not this boolean"),
        (
            "[limits]\nnetwork = []",
            "line 2: network is inside [limits] here; move it above the first table",
        ),
        (
            "network = [\n'a.test',\n'POST https://b.test/']",
            r#"line 3: network entry "POST https://b.test/": leave out the scheme, and write "POST b.test""#,
        ),
        (
            "[credentials.api.example.com]\nA = { env = 'B' }",
            r#"line 1: put a host with dots in quotes: [credentials."api.example.com"]"#,
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(load(text).unwrap_err(), expected);
    }
}

#[test]
fn a_pasted_secret_is_not_quoted_back() {
    for text in [
        "network = ['a']\n[credentials.a]\nA = 'hunter-2'",
        "network = ['a']\n[credentials.a]\nA = { env = 'hunter-2' }",
        "network = ['a']\n[credentials.a]\nA = hunter-2",
        "network = ['https://me:hunter-2@a']",
        "network = ['a/?key=hunter-2']",
    ] {
        assert!(!load(text).unwrap_err().contains("hunter"), "{text}");
    }
}

#[test]
fn limits_are_checked() {
    let bad = [
        (Limit::Seconds, &["0", "-1", "NaN", "inf", "31536001", "soon"][..]),
        (Limit::Memory, &["0", "-1", "1,5 GB", "2 gigs", "99999999 EiB"]),
        (Limit::Value, &["1023", "3GiB"]),
        (Limit::Concurrency, &["0", "1.5"]),
    ];
    for (limit, values) in bad {
        for value in values {
            let message = error(Policy::builder().limit(limit, value));
            assert!(message.starts_with(&format!("limits.{} must be", limit.name())), "{message}");
        }
    }
    let mut limits = Limits::default();
    (limits.seconds, limits.disk) = (0.25, (1 << 40) + 1);
    assert_eq!(*Policy::builder().limits(limits).build().unwrap().limits(), limits);
}

#[test]
fn a_mount_name_is_one_free_plain_component() {
    for name in ["", ".", "..", ".git", "a/b", "/data", "a b", "a\0", "out", "proc", "lib64"] {
        assert!(error(Policy::builder().mount(name, "/")).starts_with("mount name"), "{name}");
    }
}

#[test]
fn entries_match_methods_hosts_ports_and_whole_segments() {
    let entries = ["A.test", "*.b.test", "post,put c.test:8443/v1/x", "[::1]:81", "bücher.test"];
    let policy = Policy::builder().network(entries).build().unwrap();
    for (method, url) in [
        ("GET", "https://a.TEST./any"),
        ("HEAD", "http://x.y.b.test"),
        ("PUT", "https://c.test:8443/v1/x"),
        ("POST", "https://c.test:8443/v1/%78/group%2Fname?q=.."),
        ("GET", "http://[0::1]:81"),
        ("GET", "https://xn--bcher-kva.test"),
    ] {
        assert!(allows(&policy, method, url), "{method} {url}");
    }
    for (method, url) in [
        ("POST", "https://a.test"),
        ("GET", "https://a.test:8443"),
        ("GET", "https://x.a.test"),
        ("GET", "https://b.test"),
        ("GET", "https://xb.test"),
        ("GET", "https://c.test:8443/v1/x"),
        ("POST", "https://c.test/v1/x"),
    ] {
        assert!(!allows(&policy, method, url), "{method} {url}");
    }
    for rest in [
        "y",
        "%2fy",
        "/../y",
        "/%2e%2E/y",
        "/..%2fy",
        "/..%5cy",
        "/..;/y",
        "/%252e%252e/y",
        "/%c0%ae%c0%ae/y",
        "/..%00/y",
        "\\..\\y",
    ] {
        assert!(!allows(&policy, "POST", &format!("https://c.test:8443/v1/x{rest}")), "{rest}");
    }
}

#[test]
fn entries_that_could_mislead_are_refused() {
    for entry in [
        "",
        "*",
        "a.*.test",
        "*a.test",
        "*.10.0.0.1",
        "010.1",
        "10.0.0.0/8",
        "a.test:0",
        "POST",
        "a.test b.test",
        "TRACE a.test",
        "a.test/x/../y",
        "a.test/*/y",
    ] {
        assert!(error(Policy::builder().network([entry])).starts_with("network entry"), "{entry}");
    }
}

#[test]
fn a_credential_needs_an_allowed_host_and_a_free_header() {
    let base = || Policy::builder().network(["a.test"]);
    assert!(error(base().credential("b.test", "A", token())).contains("does not allow this host"));
    assert!(error(base().credential("a.test:81", "A", token())).contains("does not allow"));
    assert!(error(base().credential("a.test", "Host", token())).contains("cannot be set"));
    let twice = base().credential("a.test", "A", token()).credential("a.test:443", "a", token());
    assert!(error(twice).contains("given twice"));
}

#[test]
fn an_exact_name_wins_and_globs_combine() {
    let policy = Policy::builder()
        .rule("pay_*", Rule::new(Mode::Allow).with_max("usd", 5).unwrap())
        .rule("*_out", Rule::new(Mode::Stage).with_max("usd", 9).unwrap().with_max_calls(2))
        .rule("log_out", Mode::Allow)
        .build()
        .unwrap();
    let both = Rule::new(Mode::Stage).with_max("usd", 5).unwrap().with_max_calls(2);
    assert_eq!(policy.rule_for("pay_out", Mode::Allow), both);
    assert_eq!(policy.rule_for("log_out", Mode::Ask), Mode::Allow.into());
    assert_eq!(policy.rule_for("other", Mode::Ask), Mode::Ask.into());
}

#[test]
fn rules_are_checked_against_the_tools() {
    let check = |key: &str, rule: Rule| {
        let policy = Policy::builder().rule(key, rule).build().unwrap();
        policy
            .check_tools(&[("issue_refund", vec!["amount_cents"])], |_| false)
            .map_err(|it| it.to_string())
    };
    for key in ["issue_refnud", "IssueRefund", "issue-refunds", "isue_*", "*_Refund"] {
        assert!(check(key, Mode::Deny.into()).unwrap_err().contains("mean \"issue_refund\"?"));
    }
    for key in ["issue_refund", "issue_invoice", "delete_*", "*"] {
        assert_eq!(check(key, Mode::Deny.into()), Ok(()));
    }
    assert_eq!(
        check("issue_*", Rule::new(Mode::Ask).with_max_total("amount", 1).unwrap()).unwrap_err(),
        "the rule for \"issue_refund\" bounds \"amount\", which is not one of its arguments; \
         did you mean \"amount_cents\"?"
    );
}

fn pay(budget: &Budget, rule: &Rule, usd: &str) -> Result<budget::Charge, String> {
    let usd = crate::Value::Tagged(crate::Kind::Decimal, Box::new(usd.into()));
    let arguments = crate::Value::from_iter([("usd", usd)]).encode(u64::MAX).unwrap();
    budget.charge("pay", rule, &arguments, std::time::SystemTime::now()).unwrap()
}

#[test]
fn totals_are_exact_and_can_be_refunded() {
    let (budget, rule) = (Budget::new(), Rule::new(Mode::Allow).with_max_total("usd", 1).unwrap());
    let mut charges: Vec<_> = (0..10).map(|_| pay(&budget, &rule, "0.1").unwrap()).collect();
    assert!(pay(&budget, &rule, "5e-324").is_err());
    charges.pop().unwrap().refund();
    assert_eq!(
        pay(&budget, &rule, "0.11").unwrap_err(),
        "The policy refused this call to pay: usd is 0.11, and 0.9 of the total of 1 is already used."
    );
    assert!(pay(&budget, &rule, "0.1").is_ok());
}

#[test]
fn a_refused_call_costs_nothing() {
    let rule = Rule::new(Mode::Allow).with_max("usd", 150).unwrap().with_max_calls(1);
    let budget = Budget::new();
    for usd in ["NaN", "inf", "-inf", "-0.01", "", "1e-9999", "1e-9223372036854775808"] {
        assert!(pay(&budget, &rule, usd).unwrap_err().contains("finite number"), "{usd}");
    }
    let without = budget.charge("pay", &rule, &[], std::time::SystemTime::now()).unwrap();
    assert!(without.unwrap_err().contains("finite number"));
    assert!(pay(&budget, &rule, "150.000000000000000001").unwrap_err().contains("one call is 150"));
    pay(&budget, &rule, "150").unwrap().refund();
    pay(&budget, &rule, "-0.0").unwrap();
    assert!(pay(&budget, &rule, "0").unwrap_err().contains("no calls are left of the 1 allowed"));
}

#[test]
fn racing_calls_share_one_total() {
    let (budget, rule) =
        (Budget::new(), Rule::new(Mode::Allow).with_max_total("usd", 500).unwrap());
    let spend = || (0..100).filter(|_| pay(&budget.clone(), &rule, "1").is_ok()).count();
    let paid: usize = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(spend)).map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(paid, 500);
}

#[cfg(unix)]
#[test]
fn a_child_mounts_only_what_is_really_beneath_its_parent() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir_all(root.join("data/week")).unwrap();
    fs::create_dir(root.join("data2")).unwrap();
    std::os::unix::fs::symlink(root.join("data2"), root.join("data/away")).unwrap();
    std::os::unix::fs::symlink("week", root.join("data/latest")).unwrap();
    let parent = Policy::builder().mount("data", root.join("data")).build().unwrap();

    let child = parent.narrow().mount("week", root.join("data/latest")).build().unwrap();
    assert_eq!(*child.mounts(), [("week".to_owned(), root.join("data/week"))].into());
    for path in ["data2", "data/..", "data/away"] {
        assert!(error(parent.narrow().mount("x", root.join(path))).contains("outside"), "{path}");
    }
}

#[test]
fn widening_is_an_error() {
    let parent = load(FULL).unwrap();
    let stage = || Rule::new(Mode::Stage);
    for child in [
        parent.narrow().network(["*.example.com"]),
        parent.narrow().network(["POST api.example.com"]),
        parent.narrow().credential("api.example.com", "Authorization", Secret::env("OTHER", "")),
        parent.narrow().rule("refund", Mode::Ask),
        parent.narrow().rule("delete_user", Mode::Stage),
        parent.narrow().rule("delete_u*", Mode::Allow),
        parent.narrow().rule("refund", stage().with_max("usd", 151).unwrap()),
        parent.narrow().rule("refund", stage().with_max_total("usd", 1001).unwrap()),
        parent.narrow().rule("refund", stage().with_max_calls(10)),
        parent.narrow().limit(Limit::Seconds, 1),
    ] {
        assert!(error(child).starts_with("narrow cannot widen a policy: "));
    }
}

#[test]
fn a_child_inherits_what_it_leaves_out() {
    let parent = load(FULL).unwrap();
    assert_eq!(parent.narrow().build().unwrap(), parent);
    let child = parent.narrow().no_network().limit(Limit::Calls, 5).build().unwrap();
    assert!(!child.allows_network());
    assert_eq!(child.credentials().count(), 0);
    let mut expected = *parent.limits();
    expected.calls = 5;
    assert_eq!(*child.limits(), expected);
}

fn any_entries() -> impl Strategy<Value = Vec<String>> {
    let entry = (
        select(&["", "POST ", "GET,POST "][..]),
        select(&["a.test", "x.a.test", "*.a.test", "*.x.a.test"][..]),
        select(&["", ":443", ":81"][..]),
        select(&["", "/v1", "/v1/x", "/v10"][..]),
    );
    prop::collection::vec(
        entry.prop_map(|(m, host, port, path)| [m, host, port, path].concat()),
        0..8,
    )
}

fn any_rules() -> impl Strategy<Value = Vec<(&'static str, Rule)>> {
    let ceiling = || prop::option::of(0..4u64);
    let modes = select(&[Mode::Allow, Mode::Ask, Mode::Stage, Mode::Deny][..]);
    let rule =
        (modes, ceiling(), ceiling(), ceiling()).prop_map(|(mode, max, total, max_calls)| {
            let ceilings = |most: Option<u64>| {
                most.map(|most| ("usd".to_owned(), amount::Amount(most.into())))
                    .into_iter()
                    .collect()
            };
            let mut rule = Rule::new(mode);
            (rule.max, rule.max_total, rule.max_calls) =
                (ceilings(max), ceilings(total), max_calls);
            rule
        });
    prop::collection::vec((select(&["*", "a*", "*b", "a?", "ab", "ac", "b"][..]), rule), 0..5)
}

/// Narrows once for each change that is accepted, which makes chains of children.
fn descend<T>(
    parent: &Policy,
    changes: Vec<T>,
    apply: impl Fn(PolicyBuilder, T) -> PolicyBuilder,
) -> Policy {
    changes
        .into_iter()
        .fold(parent.clone(), |it, change| apply(it.narrow(), change).build().unwrap_or(it))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_two_slips_in_a_long_name_are_noticed(
        name in "[a-z0-9]{12,16}",
        slips in prop::collection::vec((0..12_usize, "[a-zé]?"), 0..=2),
    ) {
        let mut letters: Vec<_> = name.chars().map(String::from).collect();
        slips.into_iter().for_each(|(at, other)| letters[at] = other);
        prop_assert!(spelling::Word::new(&letters.concat()).is_near(&spelling::Word::new(&name)));
    }

    #[test]
    fn a_child_never_allows_more_requests(ours in any_entries(), theirs in any_entries()) {
        let parent = Policy::builder().network(theirs).build().unwrap();
        for child in ours.iter().filter_map(|entry| parent.narrow().network([entry]).build().ok()) {
            for host in ["a.test", "x.a.test", "y.a.test", "y.x.a.test"] {
                for rest in ["", ":80", ":81"].map(|port| ["/", "/v1", "/v1/x", "/v10"].map(|path| [port, path].concat())).concat() {
                    for method in ["GET", "POST"] {
                        let url = format!("https://{host}{rest}");
                        prop_assert!(!allows(&child, method, &url) || allows(&parent, method, &url));
                    }
                }
            }
        }
    }

    #[test]
    fn a_child_never_allows_more_calls(ours in any_rules(), theirs in any_rules()) {
        let parent = theirs.into_iter().fold(Policy::builder(), |it, (key, rule)| it.rule(key, rule));
        let parent = parent.build().unwrap();
        let child = descend(&parent, ours, |it, (key, rule)| it.rule(key, rule));
        for tool in ["a", "ab", "ac", "abb", "b", "c"] {
            for default in [Mode::Allow, Mode::Ask] {
                let (ours, theirs) = (child.rule_for(tool, default), parent.rule_for(tool, default));
                prop_assert!(ours.mode >= theirs.mode);
                for usd in ["0", "1", "3", "-1"] {
                    let paid = |rule| {
                        let budget = Budget::new();
                        (0..5).filter(|_| pay(&budget, rule, usd).is_ok()).count()
                    };
                    prop_assert!(paid(&ours) <= paid(&theirs));
                }
            }
        }
    }

    #[test]
    fn a_child_never_has_higher_limits(
        changes in prop::collection::vec((select(&Limit::ALL[..]), 0..40u32), 0..9),
    ) {
        let parent = load(FULL).unwrap();
        let child = descend(&parent, changes, |it, (limit, power)| it.limit(limit, 1u64 << power));
        for limit in Limit::ALL {
            prop_assert!(child.limits().get(limit) <= parent.limits().get(limit));
        }
    }
}
