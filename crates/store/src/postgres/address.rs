//! A store's URL, read as PostgreSQL's own client reads it.
//!
//! Any part of a malformed URL may be a piece of its password, so no error here quotes one. That is
//! also why the client crate's parser is not used: it takes what follows an `@` in a password for
//! the host. Nor does it know the modes of TLS that verify.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::tls::Tls;
use crate::error::Error;

const EXAMPLE: &str = "postgresql://user:password@host:5432/database";
const DEFAULT_TIMEOUT: u64 = 10;

/// The parameters that a URL may have, each with the variable that gives its default.
const PARAMETERS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// The values of the parameters that are set, by name.
pub(super) type Settings = HashMap<&'static str, String>;

/// How to reach a server and log in.
pub(crate) struct Address {
    /// The URL without its password and parameters.
    shown: String,
    /// Names or folders of sockets, with their ports, in the order in which to try them.
    pub(super) hosts: Vec<(String, u16)>,
    pub(super) login: Config,
    pub(super) tls: Tls,
    /// Whether a server that only reads is passed over.
    pub(super) must_write: bool,
    /// How long either side waits for the other before it takes it for gone.
    pub(super) timeout: Duration,
}

impl Address {
    /// Gives `None` for the path of a file.
    pub(crate) fn parse(location: &Path) -> Result<Option<Self>, Error> {
        let text = location.to_string_lossy();
        if !is_url(&text) {
            return Ok(None);
        }
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        if !is_ours(scheme) {
            return Err(Error::Usage(format!(
                "a store is the path of a file, such as runs.db, or a URL such as {EXAMPLE}"
            )));
        }
        let why = "it has one slash after its scheme, as happens in a pathlib.Path";
        let mut settings = split(rest.strip_prefix("//").ok_or_else(|| malformed(why))?)?;
        for (name, variable) in PARAMETERS {
            let value = std::env::var(variable).ok().filter(|it| !it.is_empty());
            value.map(|value| settings.entry(name).or_insert(value));
        }
        Self::new(&settings).map(Some)
    }

    fn new(settings: &Settings) -> Result<Self, Error> {
        let get = |name| settings.get(name).map(String::as_str);
        let names: Vec<_> = get("host").unwrap_or_default().split(',').collect();
        let ports: Vec<_> = get("port").unwrap_or_default().split(',').collect();
        if names.contains(&"") {
            return Err(malformed("it names no host, nor the folder of a socket in ?host="));
        }
        if ports.len() > 1 && ports.len() != names.len() {
            return Err(malformed("it must have one port, or one for each host"));
        }
        let host = |(name, port): (&&str, &&str)| match *port {
            "" => Ok((name.to_string(), 5432)),
            port => Ok((name.to_string(), port.parse().map_err(|_| bad_port())?)),
        };
        let hosts: Vec<(String, u16)> =
            names.iter().zip(ports.iter().cycle()).map(host).collect::<Result<_, Error>>()?;

        let own_name = ["USER", "USERNAME"].iter().find_map(|it| std::env::var(it).ok());
        let user = get("user").or(own_name.as_deref());
        let user = user.ok_or_else(|| malformed("it names no user"))?;
        if user.contains(':') {
            return Err(malformed("the colon between its user and its password is escaped"));
        }
        let database = get("dbname").unwrap_or(user);
        let mut login = Config::new();
        login.user(user).dbname(database);
        login.application_name(get("application_name").unwrap_or("sandcell"));
        get("password").map(|password| login.password(password));
        get("options").map(|options| login.options(options));
        login.channel_binding(match get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("prefer") | None => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            _ => return Err(malformed("channel_binding must be disable, prefer or require")),
        });
        let must_write = match get("target_session_attrs") {
            None => hosts.len() > 1,
            Some("any") => false,
            Some("read-write" | "primary") => true,
            _ => return Err(malformed("target_session_attrs must be any, read-write or primary")),
        };
        let timeout = match get("connect_timeout").map(str::parse::<u16>) {
            None | Some(Ok(0)) => DEFAULT_TIMEOUT,
            Some(Ok(seconds)) => seconds.max(2).into(),
            Some(Err(_)) => return Err(malformed("connect_timeout must be a number of seconds")),
        };
        let places = hosts.iter().map(|(name, port)| match name.contains(':') {
            true => format!("[{name}]:{port}"),
            false => format!("{}:{port}", name.replace('/', "%2F")),
        });
        let places = places.collect::<Vec<_>>().join(",");
        Ok(Self {
            shown: format!("postgresql://{}@{places}/{database}", user.replace('@', "%40")),
            hosts,
            login,
            tls: Tls::new(settings)?,
            must_write,
            timeout: Duration::from_secs(timeout),
        })
    }

    /// The URL without its password and parameters, for where a file's path would be shown.
    pub(crate) fn shown(&self) -> &Path {
        Path::new(&self.shown)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(to)
    }
}

/// Whether a location is meant as a server's address, even a malformed one or one of another kind.
/// That must never become a file, which would have a password in its name. A file that exists is
/// always a file.
pub fn is_url(location: &str) -> bool {
    let (scheme, rest) = location.trim().split_once(':').unwrap_or_default();
    let is_drive = scheme.len() == 1 && rest.starts_with(std::path::is_separator);
    let is_scheme = !(scheme.is_empty() || is_drive || scheme.contains(['/', '\\']));
    let is_file_name = !rest.contains('/')
        && [".db", ".sqlite", ".sqlite3"].iter().any(|ending| rest.ends_with(ending));
    let has_login = rest.contains('@') && !is_file_name;
    let without_driver = scheme.split('+').next().unwrap_or_default();
    let looks_like_one = is_ours(without_driver) && rest.starts_with('/')
        || is_scheme && (rest.starts_with("//") || rest.contains("://") || has_login)
        || location.to_ascii_lowercase().contains("password=");
    looks_like_one && !Path::new(location).is_file()
}

fn is_ours(scheme: &str) -> bool {
    matches!(&*scheme.to_ascii_lowercase(), "postgres" | "postgresql")
}

/// The settings in what follows a URL's `://`.
fn split(url: &str) -> Result<Settings, Error> {
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, database) = url.split_once('/').unwrap_or((url, ""));
    let (credentials, places) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    // Each of these is what a password with a slash or a stray parameter looks like.
    if database.contains(['@', '=']) || places.contains(['=', '&', ';', ' ']) {
        return Err(malformed("its host or its database has a character that cannot be there"));
    }
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for place in places.split(',').filter(|it| !it.is_empty()) {
        let (host, port) = match place.strip_prefix('[').and_then(|it| it.split_once(']')) {
            Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
            None => place.split_once(':').unwrap_or((place, "")),
        };
        if !port.is_empty() && port.parse::<u16>().is_err() {
            return Err(bad_port());
        }
        hosts.push(host);
        ports.push(port);
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut given =
        vec![("user", user), ("password", password), ("host", &hosts), ("dbname", database)];
    given.extend(ports.contains(char::is_numeric).then_some(("port", &*ports)));
    for pair in query.split('&').filter(|it| !it.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(unknown_parameter)?;
        match (&*decode(name)?, value) {
            // The store keeps its connection alive by itself, and has no GSSAPI to turn off.
            (name, _) if name.starts_with("keepalives") => {}
            ("gssencmode", "disable" | "prefer") => {}
            // The last value counts, and this must not take the place of a stricter `sslmode`.
            ("ssl", "true") => given.insert(0, ("sslmode", "require")),
            (name, _) => {
                let known = PARAMETERS.iter().find(|it| it.0 == name);
                given.push((known.ok_or_else(unknown_parameter)?.0, value));
            }
        }
        // A second `?` in place of an `&` would put the password into a value that is shown, or
        // hide a demand for TLS.
        let hidden = ["password=", "ssl=", "sslmode=", "sslrootcert=", "channel_binding="];
        if name != "password" && hidden.iter().any(|it| value.contains(it)) {
            return Err(malformed("its parameters must be separated by &"));
        }
    }
    let given = given.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| Ok((name, decode(value)?))).collect()
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
    decoded.map(String::from).ok_or_else(|| malformed("a %-escape in it is not UTF-8 text"))
}

fn bad_port() -> Error {
    malformed("its port is not a number up to 65535")
}

fn unknown_parameter() -> Error {
    let known = PARAMETERS.map(|(name, _)| name).join(", ");
    malformed(&format!("it has a parameter that is not one of {known}"))
}

pub(super) fn malformed(why: &str) -> Error {
    Error::Usage(format!(
        "the store's URL cannot be used: {why}. Write it as {EXAMPLE}, and in a password write / as \
         %2F, ? as %3F, & as %26 and % as %25"
    ))
}
