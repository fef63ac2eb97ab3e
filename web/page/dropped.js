// The files of a drop, with those of its folders.

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<File[]>}
 */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((...ends) =>
      /** @type {FileSystemFileEntry} */ (entry).file(...ends),
    );
    return [new File([file], entry.fullPath.slice(1))];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {FileSystemEntry[]} */
  const entries = [];
  // A reader gives a folder in batches, and then an empty one.
  for (let before = -1; entries.length > before;) {
    before = entries.length;
    entries.push(...(await new Promise((...ends) => reader.readEntries(...ends))));
  }
  return (await Promise.all(entries.map(filesIn))).flat();
}

/**
 * Each has its path as its name. It must be called during the event.
 * @param {DataTransfer} transfer
 */
export async function droppedFiles(transfer) {
  const found = Array.from(transfer.items, (item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : (item.getAsFile() ?? []);
  });
  return (await Promise.all(found)).flat();
}
