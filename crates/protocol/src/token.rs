//! A value as a flat run of tokens, so that each side builds its own objects in one pass.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::Error;

/// How deeply containers may nest. Decoders recurse, so this bounds their stack.
pub const MAX_DEPTH: usize = 200;

/// A type that is carried as plain data under a tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// ISO 8601 text.
    Date,
    /// ISO 8601 text.
    Time,
    /// ISO 8601 text, with a named zone as a suffix such as `[Europe/Berlin]`.
    DateTime,
    /// A tuple of days, seconds and microseconds.
    TimeDelta,
    /// The number as text.
    Decimal,
    /// The usual hexadecimal text.
    Uuid,
    /// A numpy array. The layout is private to the Python package.
    Array,
    /// A pandas or polars series. The layout is private to the Python package.
    Series,
    /// A pandas or polars data frame. The layout is private to the Python package.
    Frame,
    /// A tuple of the type's name and the `repr` of an object that cannot cross.
    Opaque,
}

impl Kind {
    /// The kind's name in lower case.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The kind that has this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

/// One step of an encoded value. A container is followed by its items, a dict by each key and
/// its value in turn, and a tag by its payload.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant is the Python type of that name")]
pub enum Token<'a> {
    None,
    Bool(bool),
    Int(i64),
    /// Two's complement, least significant byte first.
    BigInt(#[serde(with = "serde_bytes")] &'a [u8]),
    Float(f64),
    /// UTF-8 in which lone surrogates may appear, as they may in Python's strings.
    Str(#[serde(with = "serde_bytes")] &'a [u8]),
    Bytes(#[serde(with = "serde_bytes")] &'a [u8]),
    List(usize),
    Tuple(usize),
    Set(usize),
    FrozenSet(usize),
    Dict(usize),
    Tagged(Kind),
}

impl Token<'_> {
    /// What the token counts against the size limit. Counting encoded bytes alone would let two
    /// bytes of input claim a 216-byte set, so this follows the memory of the decoded object.
    #[inline]
    fn weight(&self) -> u64 {
        match self {
            Self::None | Self::Bool(_) | Self::Int(_) | Self::Float(_) => 12,
            Self::BigInt(bytes) | Self::Str(bytes) | Self::Bytes(bytes) => 12 + bytes.len() as u64,
            Self::List(_) | Self::Tuple(_) | Self::Dict(_) | Self::Tagged(_) => 32,
            Self::Set(_) | Self::FrozenSet(_) => 64,
        }
    }

    /// How many values follow as its content.
    #[inline]
    pub fn children(&self) -> usize {
        match *self {
            Self::List(n) | Self::Tuple(n) | Self::Set(n) | Self::FrozenSet(n) => n,
            Self::Dict(n) => n.saturating_mul(2),
            Self::Tagged(_) => 1,
            _ => 0,
        }
    }
}

/// Encodes tokens up to a size limit.
#[derive(Debug)]
pub struct Writer {
    bytes: Vec<u8>,
    size_left: u64,
}

impl Writer {
    /// A writer that refuses to go past `limit`.
    pub fn new(limit: u64) -> Self {
        Self { bytes: Vec::with_capacity(64), size_left: limit }
    }

    /// Appends one token.
    #[inline(always)]
    pub fn put(&mut self, token: Token<'_>) -> Result<(), Error> {
        self.size_left = self.size_left.checked_sub(token.weight()).ok_or(Error::TooLarge)?;
        postcard::to_io(&token, &mut self.bytes).map(drop).map_err(|_| Error::Malformed)
    }

    /// Appends a [`Token::Bytes`] of `length` zeros, for the caller to fill. That saves a large
    /// buffer one copy.
    pub fn put_blank(&mut self, length: usize) -> Result<&mut [u8], Error> {
        self.size_left = self.size_left.checked_sub(length as u64).ok_or(Error::TooLarge)?;
        self.put(Token::Bytes(&[]))?;
        // An empty token's last byte is its length, 0. Replace that with the real length.
        self.bytes.pop();
        postcard::to_io(&length, &mut self.bytes).map_err(|_| Error::Malformed)?;
        let start = self.bytes.len();
        self.bytes.resize(start + length, 0);
        Ok(&mut self.bytes[start..])
    }

    /// The encoded value.
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// Decodes tokens. Use [`measure`] first on bytes that came from a cell.
#[derive(Debug, Clone)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// A reader at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The next token.
    #[inline(always)]
    pub fn take(&mut self) -> Result<Token<'a>, Error> {
        let (token, rest) =
            postcard::take_from_bytes::<Token<'a>>(self.rest).map_err(|_| Error::Malformed)?;
        if token.children() > rest.len() {
            return Err(Error::Malformed);
        }
        self.rest = rest;
        Ok(token)
    }
}

/// Checks that `bytes` are exactly one value within the limits, and returns its size.
pub fn measure(bytes: &[u8], limit: u64) -> Result<u64, Error> {
    let mut reader = Reader::new(bytes);
    let mut size = 0;
    let mut enclosing = Vec::new();
    let mut awaited = 1_usize;
    loop {
        while awaited == 0 {
            match enclosing.pop() {
                Some(outer) => awaited = outer,
                // Only padded numbers take more bytes than they weigh, and the limit is on both.
                None if reader.rest.is_empty() && bytes.len() as u64 <= size => return Ok(size),
                None => return Err(Error::Malformed),
            }
        }
        let token = reader.take()?;
        awaited -= 1;
        size += token.weight();
        if size > limit {
            return Err(Error::TooLarge);
        }
        if token.children() > 0 {
            if enclosing.len() == MAX_DEPTH {
                return Err(Error::TooDeep);
            }
            enclosing.push(std::mem::replace(&mut awaited, token.children()));
        }
    }
}
