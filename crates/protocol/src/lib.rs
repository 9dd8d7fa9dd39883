//! Internal to sandcell: messages, values and framing.
