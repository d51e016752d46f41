//! Tells text from binary contents, and makes text ready for a diff.
//!
//! Git takes any file with a NUL byte for binary. Here one stray byte does not take a file out of its review.

use super::names;
use std::{borrow::Cow, path::Path};

/// The most bytes of one version of a file that are read.
pub const FILE_LIMIT: u64 = 4 << 20;
/// The most bytes in the file that Git LFS commits in place of a large one.
pub const LFS_POINTER_LIMIT: usize = 1024;
/// How many lines at the top of a file may hold the mark of a generator.
const HEADER_LINES: usize = 5;

pub struct Text {
    /// The contents with LF line endings. They are UTF-8, unless the file is in some older encoding.
    pub bytes: Vec<u8>,
    pub encoding: &'static str,
    /// A file of one line may have no line ending.
    pub line_endings: Option<&'static str>,
}

impl Text {
    /// `None` if the contents are binary, or stand for contents that are kept elsewhere.
    pub fn of(path: &Path, contents: &[u8]) -> Option<Self> {
        if is_lfs_pointer(contents) || contents.starts_with(b"\0GITCRYPT") {
            return None;
        }
        let mut encoding = encoding_rs::UTF_8;
        let mut bytes = Cow::Borrowed(contents);
        if contents.contains(&0) || str::from_utf8(contents).is_err() {
            if names::is_binary(path) {
                return None;
            }
            if contents.contains(&0) && !is_mostly_text(contents) {
                encoding = utf16_of(contents)?;
                let (decoded, is_malformed) = encoding.decode_with_bom_removal(contents);
                if is_malformed || decoded.contains('\0') {
                    return None;
                }
                bytes = Cow::Owned(decoded.into_owned().into_bytes());
            }
        }

        let mut unix = Vec::with_capacity(bytes.len());
        let mut has_crlf = false;
        let mut has_lf = false;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if let Some(line) = line.strip_suffix(b"\r\n") {
                has_crlf = true;
                unix.extend(line);
                unix.push(b'\n');
            } else {
                has_lf |= line.ends_with(b"\n");
                unix.extend(line);
            }
        }
        let line_endings = match (has_crlf, has_lf) {
            (true, true) => Some("mixed"),
            (true, false) => Some("CRLF"),
            (false, true) => Some("LF"),
            (false, false) => None,
        };
        Some(Self { bytes: unix, encoding: encoding.name(), line_endings })
    }

    /// Whether a comment at the top says that a program wrote the file.
    pub fn has_generated_mark(&self) -> bool {
        let start = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(2000)]).to_lowercase();
        start.lines().take(HEADER_LINES).any(|line| {
            let is_comment = line.trim_start().starts_with(['/', '#', '*', '-', '<', ';', '%']);
            is_comment && (line.contains("@generated") || line.contains("generated") && line.contains("do not edit"))
        })
    }
}

pub fn is_lfs_pointer(contents: &[u8]) -> bool {
    contents.len() <= LFS_POINTER_LIMIT && contents.starts_with(b"version https://git-lfs.github.com/spec/")
}

fn is_mostly_text(contents: &[u8]) -> bool {
    let mut odd = 0;
    for chunk in contents.utf8_chunks() {
        odd += chunk.invalid().len();
        odd += chunk.valid().bytes().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    }
    odd <= 1 || odd * 10 <= contents.len()
}

fn utf16_of(contents: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let (encoding, _) = encoding_rs::Encoding::for_bom(contents)?;
    Some(encoding).filter(|encoding| *encoding != encoding_rs::UTF_8)
}
