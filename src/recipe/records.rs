//! Reads stored records that an earlier release wrote without their last field.

use serde::{Deserialize, Deserializer};

pub fn none_at_the_end<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    record: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(record).unwrap_or(None))
}
