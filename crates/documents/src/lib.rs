//! Internal to sandcell: Word documents.
