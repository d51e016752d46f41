// Keeps a `?theme=` for the rest of the tab's life. It is a classic script, so that it runs before the first paint.

try {
  const root = document.documentElement;
  const theme = root.dataset.theme ?? sessionStorage.getItem("theme");
  if (theme) {
    root.dataset.theme = theme;
    sessionStorage.setItem("theme", theme);
  }
} catch {
  // A frame that may not use storage gets its theme from each address alone.
}
