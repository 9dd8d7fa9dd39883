//! A count in one of Word's number formats.

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
                     fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

/// A format that is not known here, or a count that it cannot show, gives digits.
pub(super) fn numeral(count: u32, format: &str) -> String {
    match (format, count) {
        ("none", _) => String::new(),
        ("decimalZero", _) => format!("{count:02}"),
        ("lowerLetter", 1..=780) => letters(count),
        ("upperLetter", 1..=780) => letters(count).to_uppercase(),
        ("lowerRoman", 1..=3999) => roman(count),
        ("upperRoman", 1..=3999) => roman(count).to_uppercase(),
        ("ordinal", _) => format!("{count}{}", suffix(count)),
        ("cardinalText", ..100) => capitalized(&cardinal(count)),
        ("ordinalText", ..100) => capitalized(&ordinal(&cardinal(count))),
        ("decimalEnclosedCircle", 1..=20) => char::from_u32(0x245f + count).into_iter().collect(),
        ("chineseCounting" | "chineseCountingThousand" | "japaneseCounting", 1..100) => han(count),
        _ => count.to_string(),
    }
}

/// After z come aa, bb and cc.
fn letters(count: u32) -> String {
    let letter = char::from(b'a' + ((count - 1) % 26) as u8);
    letter.to_string().repeat(count.div_ceil(26) as usize)
}

fn roman(mut count: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, digits) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        text += &digits.repeat((count / value) as usize);
        count %= value;
    }
    text
}

fn suffix(count: u32) -> &'static str {
    match (count % 100, count % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

fn cardinal(count: u32) -> String {
    let word = |words: &'static str, index: u32| words.split(' ').nth(index as usize).unwrap_or("");
    match (count / 10, count % 10) {
        (0 | 1, _) => word(SMALL, count).into(),
        (tens, 0) => word(TENS, tens - 2).into(),
        (tens, ones) => format!("{}-{}", word(TENS, tens - 2), word(SMALL, ones)),
    }
}

fn ordinal(cardinal: &str) -> String {
    let endings = [
        ("one", "first"),
        ("two", "second"),
        ("three", "third"),
        ("ve", "fth"),
        ("eight", "eighth"),
        ("nine", "ninth"),
        ("y", "ieth"),
    ];
    let changed = |(old, new)| Some(format!("{}{new}", cardinal.strip_suffix::<&str>(old)?));
    endings.into_iter().find_map(changed).unwrap_or_else(|| format!("{cardinal}th"))
}

fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

fn han(count: u32) -> String {
    let digit = |it: u32| "一二三四五六七八九".chars().nth(it.checked_sub(1)? as usize);
    let (tens, ones) = (count / 10, count % 10);
    let parts = [digit(tens).filter(|_| tens > 1), (tens > 0).then_some('十'), digit(ones)];
    parts.into_iter().flatten().collect()
}
