//! The passphrase that unlocks a plain link. Only its argon2id hash is kept.

use crate::{
    model::{Error, ErrorKind, Result, duration},
    store::Store,
};
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use std::time::{Duration, Instant};

const LENGTHS: std::ops::RangeInclusive<usize> = 8..=1024;
/// After this many wrong tries in a row, the next must wait. Each further one doubles the wait.
const FREE_TRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// The mutex is held during a try, so that guesses cannot be made side by side.
#[derive(Default)]
pub struct Passphrase(tokio::sync::Mutex<WrongTries>);

#[derive(Default)]
struct WrongTries {
    count: u32,
    next_try: Option<Instant>,
}

impl Passphrase {
    /// Stores the passphrase. `None` removes it.
    pub async fn set(&self, store: &Store, passphrase: Option<String>) -> Result<()> {
        if passphrase.as_ref().is_some_and(|passphrase| !LENGTHS.contains(&passphrase.chars().count())) {
            return Err(Error::invalid("A passphrase has 8 to 1,024 characters."));
        }
        let hash =
            |passphrase: String| Argon2::default().hash_password(passphrase.as_bytes()).map(|hash| hash.to_string());
        let hashed = tokio::task::spawn_blocking(move || passphrase.map(hash).transpose()).await;
        let hash = hashed.map_err(Error::internal)?.map_err(Error::internal)?;
        store.write(move |tx| tx.set_passphrase(hash.as_deref())).await?;
        *self.0.lock().await = WrongTries::default();
        Ok(())
    }

    pub async fn check(&self, store: &Store, offered: String) -> Result<()> {
        let mut wrong_tries = self.0.lock().await;
        if let Some(wait) = wrong_tries.next_try.and_then(|next| next.checked_duration_since(Instant::now())) {
            let wait = duration::display(wait.as_millis() as i64 + 1000);
            return Err(Error::new(
                ErrorKind::RateLimited,
                format!("There were too many wrong tries. Try again in {wait}."),
            ));
        }
        let stored = store.read(|db| db.passphrase()).await?;
        // The try is counted first, so that hanging up does not take a try back.
        wrong_tries.count += 1;
        wrong_tries.next_try = wrong_tries
            .count
            .checked_sub(FREE_TRIES)
            .map(|more| Instant::now() + FIRST_WAIT.saturating_mul(2u32.saturating_pow(more)).min(LONGEST_WAIT));
        let verify = move || {
            let hash = stored.as_deref().and_then(|stored| PasswordHash::new(stored).ok());
            hash.is_some_and(|hash| Argon2::default().verify_password(offered.as_bytes(), &hash).is_ok())
        };
        if !tokio::task::spawn_blocking(verify).await.map_err(Error::internal)? {
            return Err(Error::new(ErrorKind::Forbidden, "That is not the passphrase."));
        }
        *wrong_tries = WrongTries::default();
        Ok(())
    }
}
