//! Stores the files that a person attaches to a message. A message names each on a line of its own, and agents read
//! them from there.
//!
//! They are kept outside the project, and are never served back to a browser.

use super::{Home, files, platform};
use crate::model::{
    Error, Result,
    id::{self, ProjectId},
    text,
};
use std::{
    fs,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

/// The largest attachment, in bytes.
pub const LIMIT: usize = 25_000_000;
const FOLDER: &str = "attachments";
/// Begins the line that names an attachment in a message.
pub const MARK: &str = "Attached file: ";
/// How many bytes of text attachments go into one prompt. The rest are left for the agent to read.
const INLINED: usize = 100 << 10;
/// How many of a room's latest attachments a turn can open. Each lengthens its command line.
const REACHABLE: usize = 200;

/// The files that were uploaded in one project, sent or not. Each has a folder to itself, so that a CLI can be given one without the others.
pub struct Uploads(PathBuf);

/// The attachments that a person has sent in one room, the oldest first. A turn is given no other.
pub struct Attachments(Vec<PathBuf>);

impl Uploads {
    pub fn of(home: &Home, project: &ProjectId) -> Self {
        Self(home.path().join(FOLDER).join(&**project))
    }

    /// The folder of this project's uploads. `None` until something has been attached in the project.
    pub fn folder(&self) -> Option<PathBuf> {
        self.0.canonicalize().ok()
    }

    /// Stores an upload, and returns the line that names it in a message. Its kind is told from its bytes, and text is
    /// stored as UTF-8.
    pub fn store(&self, room: &str, name: &str, bytes: &[u8]) -> Result<String> {
        let refuse = |why: &str| Error::invalid(format!("`{}` {why}.", text::head(name, 80)));
        if bytes.is_empty() || bytes.len() > LIMIT {
            return Err(refuse(if bytes.is_empty() { "is empty" } else { "is over the limit of 25 MB" }));
        }
        let name = safe_name(name);
        let (name, contents) = match extension_of(bytes) {
            Some(extension) => (name.with_extension(extension), bytes.to_vec()),
            None => (
                name,
                text::decode(bytes).map_err(|why| refuse(&format!("is no image or PDF, and as text, {why}")))?.into(),
            ),
        };
        let folder = self.0.join(format!("{room}-{}", id::random_hex::<8>()));
        let written = platform::create_private_dir(&folder).and_then(|()| fs::write(folder.join(&name), contents));
        let file = written
            .and_then(|()| folder.join(name).canonicalize())
            .map_err(|cause| Error::io("write to", &folder, &cause))?;
        Ok(format!("{MARK}{}", file.display()))
    }

    /// The files that were uploaded in a room, whether or not they were ever sent.
    pub fn uploaded_in(&self, room: &str) -> Vec<PathBuf> {
        let folders = self.folder().into_iter().flat_map(entries);
        let own = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(room));
        own.flat_map(|folder| entries(folder.path())).map(|file| file.path()).collect()
    }

    /// The attachments that a message names. Only this project's count, whatever else a line may claim.
    pub fn named_in(&self, message: &str) -> Vec<PathBuf> {
        let Some(folder) = self.folder() else { return Vec::new() };
        let is_own = |path: &&Path| {
            let below: Vec<Component> = path.strip_prefix(&folder).into_iter().flat_map(Path::components).collect();
            matches!(below[..], [Component::Normal(_), Component::Normal(_)])
                && path.canonicalize().is_ok_and(|real| real == *path)
        };
        paths_in(message).filter(is_own).map(PathBuf::from).collect()
    }

    /// The attachments of these messages, which must be a person's own, since an agent could name any file.
    pub fn sent_with(&self, messages: &[String]) -> Attachments {
        Attachments(messages.iter().flat_map(|message| self.named_in(message)).collect())
    }
}

impl Attachments {
    /// The folders that a turn may read.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.0.iter().rev().take(REACHABLE).filter_map(|file| file.parent()).map(PathBuf::from).collect()
    }

    /// Returns the text of these messages' attachments, as far as it fits in a prompt, and the files that are not in
    /// it.
    pub fn inline<'a>(&self, messages: impl Iterator<Item = &'a str>, boundary: &str) -> (String, Vec<PathBuf>) {
        let mut inlined = String::new();
        let mut others = Vec::new();
        let mut seen = std::collections::HashSet::new();
        for file in messages.flat_map(paths_in).map(PathBuf::from) {
            if !self.0.contains(&file) || !seen.insert(file.clone()) {
                continue;
            }
            let bytes =
                files::read(&file, INLINED.saturating_sub(inlined.len())).ok().filter(|it| extension_of(it).is_none());
            match bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
                Some(text) => {
                    inlined += &format!("<file-{boundary} path=\"{}\">\n{text}\n</file-{boundary}>\n\n", file.display())
                }
                None => others.push(file),
            }
        }
        (inlined, others)
    }
}

/// The folder of every project's attachments. `None` until something has been attached.
pub fn root(home: &Home) -> Option<PathBuf> {
    home.path().join(FOLDER).canonicalize().ok()
}

/// The files of every project that were stored before `time`.
pub fn uploaded_before(home: &Home, time: SystemTime) -> Vec<PathBuf> {
    let projects = root(home).into_iter().flat_map(entries);
    let files = projects.flat_map(|project| entries(project.path())).flat_map(|upload| entries(upload.path()));
    let is_old = |file: &fs::DirEntry| file.metadata().and_then(|it| it.modified()).is_ok_and(|stored| stored < time);
    files.filter(is_old).map(|file| file.path()).collect()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The last part of an uploaded file's name, cut short and left with only harmless characters.
fn safe_name(name: &str) -> PathBuf {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default().chars().take(50);
    let plain: String = last.map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect();
    let visible = plain.trim_start_matches('.');
    PathBuf::from(if visible.is_empty() { "file" } else { visible })
}

fn paths_in(message: &str) -> impl Iterator<Item = &Path> {
    message.lines().filter_map(|line| line.strip_prefix(MARK)).map(Path::new)
}

/// The file's name, if a line names an attachment. A line that a person typed may begin with the same words, so the path
/// must have the shape of an upload's. The file need not exist, since the state folder may have moved.
pub fn name_in(line: &str) -> Option<&str> {
    let parts: Vec<&str> = line.strip_prefix(MARK)?.rsplitn(5, '/').collect();
    let [name, upload, _project, FOLDER, _state_folder] = parts[..] else { return None };
    let (_room, key) = upload.rsplit_once('-')?;
    let is_upload = key.len() == 16 && key.chars().all(|c| c.is_ascii_hexdigit());
    if is_upload { Some(name) } else { None }
}

/// Whether an attachment is an image or a PDF, as opposed to text.
pub fn is_media(file: &Path) -> bool {
    file.extension().is_some_and(|extension| ["png", "jpg", "gif", "webp", "pdf"].iter().any(|it| extension == *it))
}

/// Leaves only the file's name in each line that names an attachment, for a reader who should not learn this machine's
/// paths.
pub fn without_paths(text: &str) -> String {
    let mut shown = String::new();
    for line in text.split_inclusive('\n') {
        if let Some(start) = line.find(MARK)
            && let Some(name) = name_in(&line[start..])
        {
            shown.extend([&line[..start], MARK, name]);
        } else {
            shown.push_str(line);
        }
    }
    shown
}

/// Removes an attachment and its folder. A failure is ignored, since a file that stays only takes up room.
pub fn remove(file: &Path) {
    if fs::remove_file(file).is_ok()
        && let Some(folder) = file.parent()
    {
        let _ = fs::remove_dir(folder);
    }
}

/// The extension of an image or a PDF, told from its first bytes.
fn extension_of(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("pdf"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_line_is_no_attachment() {
        let folder = tempfile::tempdir().unwrap();
        let line =
            Uploads::of(&Home::at(folder.path()), &ProjectId::example("a")).store("room", "a.txt", b"a").unwrap();
        assert_eq!(name_in(&line), Some("a.txt"));
        assert_eq!(without_paths(&format!("> {line}\nb")), "> Attached file: a.txt\nb");
        for typed in ["Attached file: see below", "Attached file: /srv/attachments/2024/my-notes/plan.md"] {
            assert_eq!(name_in(typed), None);
            assert_eq!(without_paths(typed), typed);
        }
    }

    #[test]
    fn only_what_was_attached_here_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let secret = folder.path().join("secret");
        fs::write(&secret, "secret").unwrap();
        let own = Uploads::of(&home, &ProjectId::example("a"));
        let note = own.store("room", "../../my notes.txt", b"\xff\xfeh\0i\0").unwrap();
        let image = own.store("room", "x.html", b"\x89PNG").unwrap();
        assert!(note.ends_with("/my_notes.txt") && image.ends_with("/x.png"));
        let foreign = Uploads::of(&home, &ProjectId::example("b")).store("room", "b.txt", b"secret").unwrap();
        let climbing = format!("{MARK}{}/../../secret", own.folder().unwrap().display());
        let unsent = own.store("other-room", "c.txt", b"secret").unwrap();
        let messages = [note, image, foreign, climbing];
        let sent = own.sent_with(&messages);
        let (inlined, others) = sent.inline(messages.iter().chain([&unsent]).map(String::as_str), "x");
        assert_eq!(sent.folders().len(), 2);
        assert!(inlined.contains("\nhi\n") && !inlined.contains("secret") && others.len() == 1);
        assert!(own.store("room", "a.zip", b"PK\x03\x04\0").unwrap_err().message.contains("no image or PDF"));
    }
}
