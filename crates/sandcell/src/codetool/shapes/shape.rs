//! The shape of some values: their types and their keys, and nothing else of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::quoting::json_string;

/// How deeply a shape's containers may nest.
pub(super) const MAX_DEPTH: usize = 8;
/// The most keys that are kept of the dicts at one place.
pub(super) const MAX_KEYS: usize = 120;
pub(super) const NONE: &str = "None";

/// All that has been seen at one place of a result. Stores hold this as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Shape {
    /// The types whose inside is not described, such as `int`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub types: BTreeSet<String>,
    /// The items of each kind of collection, such as `list`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub items: BTreeMap<String, Shape>,
    /// The places of a short tuple.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dict: Option<Box<Dict>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Dict {
    /// How many dicts were seen.
    pub count: usize,
    pub fields: Vec<Field>,
    /// The types of the keys that are not among `fields`, and the shape of their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub others: Option<(Shape, Shape)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Field {
    pub key: String,
    /// How many of the dicts had it.
    pub count: usize,
    pub shape: Shape,
}

impl Shape {
    pub(super) fn of_type(name: &str) -> Self {
        Self { types: [name.to_owned()].into(), ..Self::default() }
    }

    /// Makes it the shape of the values of both.
    pub(super) fn merge(&mut self, other: Self) {
        self.types.extend(other.types);
        for (kind, items) in other.items {
            self.items.entry(kind).or_default().merge(items);
        }
        if self.places.is_empty() {
            self.places = other.places;
        } else if self.places.len() == other.places.len() {
            self.places.iter_mut().zip(other.places).for_each(|(own, other)| own.merge(other));
        } else {
            for place in other.places {
                self.items.entry("tuple".into()).or_default().merge(place);
            }
        }
        if let Some(other) = other.dict {
            let dict = self.dict.get_or_insert_default();
            dict.count += other.count;
            other.fields.into_iter().for_each(|field| dict.add(field));
            other.others.into_iter().for_each(|(keys, values)| dict.add_other(keys, values));
        }
    }

    /// Whether it already tells of every key and type that `other` has.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let mut both = self.clone();
        both.merge(other.clone());
        // Counts do not matter, and a key that `other` lacks is nothing new.
        let text = |shape: &Self| shape.text(MAX_DEPTH, [MAX_KEYS; 2]).replace("\"?: ", "\": ");
        text(&both) == text(self)
    }

    /// Whether the two could be values of one map: records that share half of their keys, or
    /// containers with no records in them.
    pub(super) fn resembles(&self, other: &Self) -> bool {
        let (own, others) = (self.keys(), other.keys());
        if own.is_empty() || others.is_empty() {
            own == others && other.has_containers()
        } else {
            2 * own.intersection(&others).count() >= own.len().min(others.len())
        }
    }

    /// The keys of its dicts, or of those that it lists.
    pub(super) fn keys(&self) -> BTreeSet<&str> {
        let dicts = [self].into_iter().chain(self.items.values()).filter_map(|it| it.dict.as_ref());
        dicts.flat_map(|it| &it.fields).map(|it| it.key.as_str()).collect()
    }

    /// Makes its dicts maps.
    pub(super) fn forget_keys(&mut self) {
        let Some(dict) = &mut self.dict else { return };
        for field in std::mem::take(&mut dict.fields) {
            dict.add_other(Self::of_type("str"), field.shape);
        }
    }

    pub(super) fn has_containers(&self) -> bool {
        self.dict.is_some() || !self.items.is_empty() || !self.places.is_empty()
    }

    /// Whether nothing was seen but `None` and empty containers, which say nothing of a tool.
    pub(super) fn is_blank(&self) -> bool {
        self.types.iter().all(|it| it == NONE)
            && self.places.is_empty()
            && self.items.values().all(Self::is_blank)
            && self.dict.as_ref().is_none_or(|it| it.fields.is_empty() && it.others.is_none())
    }

    /// The fullest text of at most `most` characters, if there is one.
    pub(super) fn text_within(&self, most: usize) -> Option<String> {
        // The keys of the outermost dicts are the last to go.
        let whole = [MAX_DEPTH, 5].map(|depth| (depth, [MAX_KEYS; 2]));
        let inner = [(5, 25), (4, 12), (3, 6), (2, 6)].map(|(depth, it)| (depth, [MAX_KEYS, it]));
        let outer = [60, 40, 25, 15, 8, 3].map(|keys| (2, [keys, 3]));
        let levels = whole.into_iter().chain(inner).chain(outer).chain([(1, [3, 3])]);
        levels.map(|(depth, keys)| self.text(depth, keys)).find(|it| it.chars().count() <= most)
    }

    /// Much as an annotation, `depth` containers deep. `keys` has the most keys to show of the
    /// outermost dicts, and of those within them.
    fn text(&self, depth: usize, keys: [usize; 2]) -> String {
        let inner = |shape: &Self| shape.text(depth - 1, keys);
        let mut choices = Vec::new();
        choices.extend(self.dict.iter().map(|dict| match depth {
            0 => "dict".to_owned(),
            _ => dict.text(keys[0], |it| it.text(depth - 1, [keys[1]; 2])),
        }));
        choices.extend(self.items.iter().map(|(kind, items)| match kind.as_str() {
            _ if depth == 0 || *items == Self::default() => kind.clone(),
            "tuple" => format!("tuple[{}, ...]", inner(items)),
            _ => format!("{kind}[{}]", inner(items)),
        }));
        choices.extend((!self.places.is_empty()).then(|| match depth {
            0 => "tuple".to_owned(),
            _ => format!("tuple[{}]", self.places.iter().map(inner).collect::<Vec<_>>().join(", ")),
        }));
        choices.extend(self.types.iter().cloned());
        choices.sort_by_key(|it| it == NONE);
        choices.dedup();
        if choices.is_empty() { "Any".into() } else { choices.join(" | ") }
    }
}

impl Dict {
    pub(super) fn add(&mut self, field: Field) {
        let is_full = self.fields.len() == MAX_KEYS;
        match self.fields.iter_mut().find(|it| it.key == field.key) {
            Some(known) => {
                known.count += field.count;
                known.shape.merge(field.shape);
            }
            None if is_full => self.add_other(Shape::of_type("str"), field.shape),
            None => self.fields.push(field),
        }
    }

    pub(super) fn add_other(&mut self, keys: Shape, values: Shape) {
        let others = self.others.get_or_insert_default();
        others.0.merge(keys);
        others.1.merge(values);
    }

    fn text(&self, most_keys: usize, inner: impl Fn(&Shape) -> String) -> String {
        let others = self.others.as_ref().map(|(keys, values)| (inner(keys), inner(values)));
        if self.fields.is_empty() {
            return others
                .map_or("dict".into(), |(keys, values)| format!("dict[{keys}, {values}]"));
        }
        let entry = |Field { key, count, shape }: &Field| {
            let mark = if *count < self.count { "?" } else { "" };
            format!("{}{mark}: {}", json_string(key), inner(shape))
        };
        let mut entries: Vec<_> = self.fields.iter().take(most_keys).map(entry).collect();
        match others {
            _ if entries.len() < self.fields.len() => entries.push("...".into()),
            Some((_, values)) => entries.push(format!("...: {values}")),
            None => {}
        }
        format!("{{{}}}", entries.join(", "))
    }
}
