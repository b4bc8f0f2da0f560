//! Table features: which ones Levee honours, and the lowest protocol that a definition needs.
//!
//! A protocol tells a program whether it may touch a table. Up to reader version 2 and writer version 6, each number
//! implies a fixed set of features. Reader version 3 and writer version 7 list theirs by name.
//!
//! Levee raises a protocol only as far as the definition needs, so that the most other programs can still use the
//! table. A CHECK constraint gives (1, 3), column mapping gives (2, 5), and deletion vectors give (3, 7). Only
//! DROP FEATURE lowers one.

use std::collections::BTreeSet;

use levee_error::{Result, refuse};
use levee_schema::{DataType, Definition, Field, Mapping};
use serde::{Deserialize, Serialize};

/// The features that writer versions below 7 imply, with the first version that does.
const LEGACY: [(&str, u8); 7] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];

/// The features that readers must know.
const READER: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

const WRITER_ONLY: [&str; 6] =
    ["allowColumnDefaults", "checkpointProtection", "clustering", "domainMetadata", "inCommitTimestamp", "rowTracking"];

/// The features that keep something in a metadata domain.
const WITH_DOMAIN: [&str; 2] = ["clustering", "rowTracking"];

/// In a field's metadata: an old kind of CHECK, which Levee does not evaluate.
const INVARIANTS: &str = "delta.invariants";

/// A `protocol` action: what a program must support in order to read or write the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    /// From 1 to 3. At 3, the features that readers need are listed by name.
    pub min_reader_version: u8,
    /// From 1 to 7. At 7, the features that writers need are listed by name.
    pub min_writer_version: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }
}

fn legacy_version(feature: &str) -> Option<u8> {
    LEGACY.iter().find(|(name, _)| *name == feature).map(|(_, version)| *version)
}

fn is_writable(feature: &str) -> bool {
    legacy_version(feature).is_some() || READER.contains(&feature) || WRITER_ONLY.contains(&feature)
}

impl Protocol {
    /// Every feature, listed or implied.
    pub fn features(&self) -> BTreeSet<String> {
        let implied = LEGACY.iter().filter(|(_, version)| (*version..7).contains(&self.min_writer_version));
        let listed = self.reader_features.iter().chain(&self.writer_features).flatten().cloned();
        implied.map(|(name, _)| (*name).to_owned()).chain(listed).collect()
    }

    /// Whether it names a feature for writers.
    pub fn lists(&self, feature: &str) -> bool {
        self.writer_features.as_ref().is_some_and(|features| features.contains(feature))
    }

    /// The lowest protocol that has all its features but one.
    pub(crate) fn without(&self, dropped: &str) -> Self {
        let mut features = self.features();
        features.retain(|feature| feature.trim_end_matches("-preview") != dropped);
        let legacy = |writer: u8| Self {
            min_reader_version: if writer >= 5 { 2 } else { 1 },
            min_writer_version: writer,
            ..Self::default()
        };
        (1..7).map(legacy).find(|legacy| legacy.features() == features).unwrap_or_else(|| Self::of(features, 1, 7))
    }

    /// One of these versions at least, with these features.
    fn of(features: BTreeSet<String>, reader: u8, writer: u8) -> Self {
        let for_readers: BTreeSet<_> =
            features.iter().filter(|name| READER.contains(&name.as_str())).cloned().collect();
        let readers = for_readers.iter().map(|name| if name == "columnMapping" { 2 } else { 3 });
        let reader = readers.fold(reader, u8::max);
        let writer = if reader == 3 { 7 } else { writer };
        Self {
            min_reader_version: if (5..7).contains(&writer) { reader.max(2) } else { reader },
            min_writer_version: writer,
            reader_features: (reader == 3).then_some(for_readers),
            writer_features: (writer == 7).then_some(features),
        }
    }

    /// Whether `delta.columnMapping.mode` means anything.
    pub(crate) fn supports_mapping(&self) -> bool {
        self.min_reader_version == 2 || self.features().contains("columnMapping")
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.min_reader_version > 3 {
            refuse!(UnreadableFeature, "The table needs reader version {}, and Levee is 3.", self.min_reader_version);
        }
        let unknown = self.reader_features.iter().flatten().filter(|feature| !READER.contains(&feature.as_str()));
        match unknown.cloned().collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            names => refuse!(UnreadableFeature, "Levee cannot read a table with these features: {names}."),
        }
    }

    pub(crate) fn check_writable(&self, definition: &Definition) -> Result<()> {
        if self.min_writer_version > 7 {
            refuse!(UnwritableFeature, "The table needs writer version {}, and Levee is 7.", self.min_writer_version);
        }
        let has_invariant =
            Field::walk(&definition.columns).iter().any(|(_, field)| field.metadata.contains_key(INVARIANTS));
        let unknown = self.features().into_iter().filter(|feature| !is_writable(feature));
        match unknown.chain(has_invariant.then(|| "invariants".to_owned())).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            names => refuse!(UnwritableFeature, "Levee can read but not write a table with these features: {names}."),
        }
    }

    /// The lowest protocol from this one up that serves a definition. Takes the keys that ask for more out of it.
    pub(crate) fn upgraded_for(&self, definition: &mut Definition) -> Result<Self> {
        let (reader, writer, requested) = definition.properties.take_protocol_request();
        // Writer versions 5 and 6 imply column mapping, but do not tell readers.
        let reader = if definition.properties.mapping() == Mapping::None { reader } else { reader.max(2) };
        let mut needed = features_in_use(definition);
        for name in requested {
            let known = LEGACY.iter().map(|(name, _)| name).chain(&READER).chain(&WRITER_ONLY);
            match known.into_iter().find(|known| known.eq_ignore_ascii_case(&name)) {
                Some(feature) => needed.push(feature),
                None => refuse!(UnwritableFeature, "Levee cannot write a table with the feature {name}."),
            }
        }
        needed.extend(needed.iter().any(|name| WITH_DOMAIN.contains(name)).then_some("domainMetadata"));
        let mut features = self.features();
        if (features.contains("clustering") || needed.contains(&"clustering"))
            && !definition.partition_columns.is_empty()
        {
            refuse!(ClusteredAndPartitioned, "A table that is or was clustered cannot be partitioned.");
        }
        needed.retain(|name| !features.contains(*name) && !features.contains(&format!("{name}-preview")));
        if needed.is_empty() && reader <= self.min_reader_version && writer <= self.min_writer_version {
            return Ok(self.clone());
        }
        features.extend(needed.iter().map(|name| (*name).to_owned()));
        let writers = needed.iter().map(|name| legacy_version(name).unwrap_or(7));
        let writer = writers.fold(writer.max(self.min_writer_version), u8::max);
        Ok(Self::of(features, reader.max(self.min_reader_version), writer))
    }
}

fn features_in_use(definition: &Definition) -> Vec<&'static str> {
    let properties = &definition.properties;
    let fields = Field::walk(&definition.columns);
    let required = |fields: &[Field]| fields.iter().any(|field| !field.nullable);
    let not_null = required(&definition.columns)
        || fields.iter().any(|(_, field)| field.data_type.is_struct() && required(field.data_type.parts()));
    let uses = [
        ("appendOnly", properties.append_only()),
        ("invariants", not_null),
        ("checkConstraints", properties.checks().next().is_some()),
        ("changeDataFeed", properties.change_data_feed()),
        ("generatedColumns", definition.columns.iter().any(|column| column.generation().is_some())),
        ("columnMapping", properties.mapping() != Mapping::None),
        ("identityColumns", definition.columns.iter().any(|column| column.delta_identity().is_some())),
        ("rowTracking", properties.row_tracking()),
        ("clustering", !definition.clustering.is_empty()),
        ("v2Checkpoint", properties.v2_checkpoints()),
        ("inCommitTimestamp", properties.in_commit_timestamps()),
        (
            "variantType",
            properties.variant_shredding() || fields.iter().any(|(_, field)| field.data_type == DataType::Variant),
        ),
        ("variantShredding", properties.variant_shredding()),
        ("deletionVectors", properties.deletion_vectors()),
        ("typeWidening", properties.type_widening()),
        ("timestampNtz", fields.iter().any(|(_, field)| field.data_type == DataType::TimestampNtz)),
        ("allowColumnDefaults", definition.columns.iter().any(|column| column.default().is_some())),
    ];
    uses.into_iter().filter(|(_, used)| *used).map(|(name, _)| name).collect()
}
