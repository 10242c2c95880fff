//! `memo-1.json` is the notes in `tests/stored/1/postgres`, and is never edited. Only the server
//! that they came from could resume from them.

use weir_model::{Descent, TableName};

use super::{definition::Identity, memo::Memo};

#[test]
fn the_first_releases_notes_open_whole() {
    let memo = Memo::read(include_str!("memo-1.json")).unwrap();

    assert_eq!(memo.system, "7725307958352941956");
    assert_eq!(memo.patterns, ["public.*"]);
    assert_eq!(Vec::from_iter(memo.dropped), [TableName::new("public", "gone")]);
    let [parted, altered] = &memo.tables[..] else { panic!("there are not two tables") };
    assert!(parted.is_partitioned && parted.links[&16406] == "/738");
    assert_eq!((altered.oid, altered.identity, &*altered.key), (16389, Identity::Key, &[1][..]));
    assert_eq!((&*altered.version, altered.files[&16389]), ("7d803b4b06c5cec4", 16389));
    assert_eq!((&*altered.columns[1].name, &*altered.columns[1].stamp), ("remark", "744"));
    assert_eq!(altered.columns[2].labels, ["a", "b"]);
    let origins = &altered.alteration.as_ref().unwrap().origins;
    assert_eq!(origins[1], Descent::Kept("note".into()));
    assert_eq!(origins[3], Descent::Added(Some("7".into())));
}
