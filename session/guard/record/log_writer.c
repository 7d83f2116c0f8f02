#include "session/guard/record/log_writer.h"

#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "session/guard/record/details.h"
#include "session/guard/record/segment.h"

/* What a change does to a path's old contents. */
enum loss { LOSES_NOTHING, LOSES_ATTRIBUTES, LOSES_BYTES, LOSES_NAME };

static uint64_t status_hash(struct log_writer *w, const struct stat *st)
{
	struct status s = status_of(st);
	uint64_t parts[] = { s.mode, s.inode, s.size, (uint64_t)s.modified };

	return pathmap_hash(&w->paths, parts, S_ISDIR(s.mode) ? sizeof *parts : sizeof parts);
}

static bool was_moved(struct log_writer *w, const char *path, uint64_t since)
{
	for (size_t length = 0; w->moved && path[length];) {
		length += 1 + strcspn(path + length + 1, "/");
		const struct slot *slot = pathmap_find(&w->paths, path, length);

		if (slot && slot->moved > since)
			return true;
	}
	return false;
}

/*
 * The user's commit can build on what the agent has just put in a repository, which then has to
 * come back as it was at that moment. So nothing there goes unsaved but git's temporary files.
 */
static bool is_lasting_git_file(const struct log_writer *w, const struct file_ref *file)
{
	return (w->of_git || log_in_git(file->path)) && !text_ends(file->path, ".lock") &&
	       !text_starts(paths_last(file->path), "tmp_");
}

/* Whether the change can join the path's last entry, with nothing more to save. */
static bool joins(struct log_writer *w, const struct slot *slot, const struct file_ref *file,
		  enum loss loss)
{
	if (!slot || !slot->entry || slot->hash != status_hash(w, &file->st) ||
	    loss == LOSES_ATTRIBUTES || (loss != LOSES_NOTHING && slot->image == IMAGE_PREFIX) ||
	    (loss == LOSES_NAME && is_lasting_git_file(w, file)))
		return false;
	return !was_moved(w, file->path, slot->entry);
}

static int append_entry(struct log_writer *w, const struct file_ref *file, enum loss loss)
{
	struct log_entry entry = { .type = LOG_CHANGE,
				   .time = log_now(),
				   .before = status_of(&file->st),
				   .discards = w->discards,
				   .path = file->path };
	bool has_contents = S_ISREG(file->st.st_mode) || S_ISLNK(file->st.st_mode);
	AUTO_BUF struct buf attributes = { 0 };
	bool told = !file->st.st_mode || details_read(w->root, file, &attributes, &entry.details);
	uint64_t offset = w->end;
	int error = 0;

	entry.after.time = entry.time;
	entry.details.sets_attributes = loss == LOSES_ATTRIBUTES;
	if (loss < LOSES_BYTES && file->st.st_mode)
		entry.image = IMAGE_PREFIX;
	else if (has_contents)
		error = image_save(w, file,
				   loss != LOSES_NAME ? FILE_STAYS
				   : told             ? FILE_LEAVES
						      : FILE_LEAVES_UNTOLD,
				   &entry);
	if (error && !w->unsaved)
		return error;
	if (!error) {
		log_encode_entry(&entry, &w->record);
		error = segment_append(w);
	}
	if (error)
		image_drop(w, offset);
	if (error && w->unsaved && w->end && has_contents && loss >= LOSES_BYTES) {
		entry.image = IMAGE_LOST;
		entry.size = 0;
		log_encode_entry(&entry, &w->record);
		error = segment_append(w);
	}
	if (error)
		return error;
	struct slot *slot = pathmap_add(&w->paths, file->path, strlen(file->path));
	bool existed = S_ISREG(file->st.st_mode) && entry.before.size <= LOG_TEXT_MAX &&
		       entry.image != IMAGE_PREFIX && entry.image != IMAGE_LOST;

	slot->entry = offset;
	slot->image = entry.image;
	slot->existed = existed;
	slot->busy = slot->is_new = true;
	slot->edits = existed ? EDITS_AS_BEFORE : EDITS_UNKNOWN;
	slot->hash = status_hash(w, &file->st);
	return 0;
}

static int begin_path(struct log_writer *w, const struct file_ref *file, enum loss loss)
{
	if (!file->path || !w->end)
		return 0;
	struct slot *slot = pathmap_find(&w->paths, file->path, strlen(file->path));

	if (joins(w, slot, file, loss)) {
		segment_set_after(w, slot->entry, &(struct log_after){ .time = log_now() });
		slot->busy = true;
		slot->is_new = false;
		return 0;
	}
	if (slot)
		slot->entry = 0;
	int error = append_entry(w, file, loss);

	w->noted &= !error;
	return w->unsaved ? 0 : error;
}

static bool changes_in_place(const struct file_change *change)
{
	return change->kind == CHANGE_WRITE || change->kind == CHANGE_RESIZE ||
	       change->kind == CHANGE_MODE || change->kind == CHANGE_METADATA;
}

/* A large file that only grows, such as a log, is not copied after each checkpoint. */
static enum loss loss_of(const struct file_change *change)
{
	off_t size = change->at.st.st_size;

	switch (change->kind) {
	case CHANGE_MODE:
	case CHANGE_METADATA:
		return change->attributes ? LOSES_ATTRIBUTES : LOSES_NOTHING;
	case CHANGE_WRITE:
		return size > LOG_TEXT_MAX && change->offset >= size ? LOSES_NOTHING : LOSES_BYTES;
	case CHANGE_RESIZE:
		return size > LOG_TEXT_MAX && change->size >= size ? LOSES_NOTHING : LOSES_BYTES;
	case CHANGE_REMOVE:
	case CHANGE_RENAME:
		return LOSES_NAME;
	default:
		return LOSES_BYTES;
	}
}

static int begin_aliases(struct log_writer *w, const struct file_change *change)
{
	const struct file_ref *at = &change->at;
	int error = 0;

	if (!S_ISREG(at->st.st_mode) || at->st.st_nlink <= (at->path != NULL) ||
	    (!changes_in_place(change) && change->kind != CHANGE_REPLACE))
		return 0;
	if (!at->path && dict_get(&w->links, segment_inode_key(at->st.st_ino).text)) {
		error = image_detach(w, at);
		return w->unsaved ? 0 : error;
	}
	/* Git touches objects that it has already, and a local clone shares those with its origin.
	 */
	aliases_find(w, at,
		     change->kind != CHANGE_METADATA || !at->path ||
			     !strstr(at->path, w->of_git ? "objects/" : ".git/objects/"));
	for (size_t i = 0; !error && i < w->aliases.count; i++)
		error = begin_path(w, &(struct file_ref){ w->aliases.items[i], at->st, at->fd },
				   loss_of(change));
	return error;
}

/*
 * A small file's rename is noted as a change to each path, so that saving by rename is an edit like
 * any other. So is that of a file whose old contents are safe already.
 */
static bool is_move(struct log_writer *w, const struct file_change *change)
{
	const struct file_ref *from = &change->from;

	if (change->kind != CHANGE_RENAME)
		return change->kind == CHANGE_EXCHANGE;
	if (S_ISDIR(from->st.st_mode))
		return true;
	return from->st.st_size > LOG_TEXT_MAX &&
	       !joins(w, pathmap_find(&w->paths, from->path, strlen(from->path)), from, LOSES_NAME);
}

/* No entry may span a rename of its path, of what holds it, or of what it holds. */
static void note_move(struct log_writer *w, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		struct slot *above = pathmap_find(&w->paths, path, (size_t)(slash - path));

		if (above)
			above->entry = 0;
	}
	pathmap_add(&w->paths, path, strlen(path))->moved = w->move;
	w->moved = true;
	w->searched = false;
}

static int begin_move(struct log_writer *w, const struct file_change *change)
{
	struct log_entry entry = { .type = change->kind == CHANGE_RENAME ? LOG_MOVE : LOG_EXCHANGE,
				   .time = log_now(),
				   .before = status_of(&change->from.st),
				   .path = change->at.path,
				   .data = change->from.path,
				   .size = strlen(change->from.path) + 1 };
	int error = 0;

	if (entry.type == LOG_MOVE && change->at.st.st_mode)
		error = begin_path(w, &change->at, LOSES_NAME);
	if (error || !w->end)
		return error;
	uint64_t offset = w->end;

	log_encode_entry(&entry, &w->record);
	error = segment_append(w);
	w->move = error ? 0 : offset;
	return w->unsaved ? 0 : error;
}

static bool changes_nothing(const struct file_change *change)
{
	return (change->kind == CHANGE_RENAME || change->kind == CHANGE_EXCHANGE) &&
	       change->at.st.st_mode && change->at.st.st_ino == change->from.st.st_ino &&
	       change->at.st.st_dev == change->from.st.st_dev;
}

int log_begin(struct log_writer *w, const struct file_change *change, bool unsaved)
{
	if (changes_nothing(change))
		return 0;
	int error = segment_ensure(w);

	w->unsaved = unsaved;
	w->noted = !error;
	w->move = 0;
	if (error)
		return unsaved ? 0 : error;
	if (is_move(w, change)) {
		error = begin_move(w, change);
	} else {
		error = begin_aliases(w, change);
		if (!error && change->kind == CHANGE_RENAME)
			error = begin_path(w, &change->from, LOSES_BYTES);
		if (!error)
			error = begin_path(w, &change->at, loss_of(change));
	}
	if (error)
		log_end(w, change, error);
	return error;
}

/* The path's slot, if log_begin found or made an entry for it. */
static struct slot *begun(struct log_writer *w, const char *path)
{
	struct slot *slot = path ? pathmap_find(&w->paths, path, strlen(path)) : NULL;

	if (!slot || !slot->busy)
		return NULL;
	slot->busy = false;
	return slot;
}

static void end_path(struct log_writer *w, const char *path, const struct file_change *change,
		     int error)
{
	struct file_ref now = { path, change->after,
				changes_in_place(change) ? change->at.fd : -1 };
	struct log_after after = { .state = LOG_DONE };
	struct slot *slot = begun(w, path);
	bool gone = !error && (path == change->at.path ? change->kind == CHANGE_REMOVE || w->move
						       : change->kind == CHANGE_RENAME);

	if (!slot || (!gone && !now.st.st_mode &&
		      (now.fd >= 0 ? fstat(now.fd, &now.st) : status_read(w->root, path, &now.st))))
		return;
	uint64_t entry = slot->entry, hash = status_hash(w, &now.st);

	if (error && slot->image == IMAGE_LINK && slot->is_new) {
		/* The image is still the user's file. */
		image_drop(w, entry);
		after.state = LOG_FAILED;
		slot->entry = 0;
	} else if (!error || hash != slot->hash) {
		uint64_t edits = error ? EDITS_UNKNOWN : image_note_edit(w, slot, change, &now);

		if (!w->end)
			return;
		slot->edits = edits;
	}
	if (now.st.st_nlink > 1 && S_ISREG(now.st.st_mode))
		aliases_add(w, now.st.st_ino, path);
	slot->hash = hash;
	after.status = status_of(&now.st);
	after.edits = slot->edits;
	segment_set_after(w, entry, &after);
}

void log_end(struct log_writer *w, const struct file_change *change, int error)
{
	end_path(w, change->at.path, change, error);
	if (change->kind == CHANGE_RENAME)
		end_path(w, change->from.path, change, error);
	if (change->kind == CHANGE_LINK && change->from.path && w->end)
		aliases_add(w, change->from.st.st_ino, change->from.path);
	for (size_t i = 0; i < w->aliases.count; i++)
		end_path(w, w->aliases.items[i], change, error);
	strv_free(&w->aliases);
	if (w->move)
		segment_set_after(w, w->move,
				  &(struct log_after){ .state = error ? LOG_FAILED : LOG_DONE });
	if (w->move && !error) {
		note_move(w, change->at.path);
		note_move(w, change->from.path);
	}
	w->move = 0;
}
