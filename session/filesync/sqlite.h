/* SQLite's two kinds of log, as its file format describes them. Both are hostile. */
#pragma once

#define SQLITE_MAGIC "SQLite format 3"

enum {
	SQLITE_PAGE_MIN = 512,
	SQLITE_HEAD_SIZE = 100,
	SQLITE_LOG_HEAD_SIZE = 32,
	SQLITE_JOURNAL_START = 0xd9,
};

/*
 * Each does to a database what SQLite would on opening it: takes in the commits of a write-ahead
 * log, or takes back the unfinished one of a journal. They stop where the log stops making sense,
 * and fail, with -1 and errno, only if the database cannot be written.
 */
int sqlite_play_log(int fd, int database);
int sqlite_roll_back(int journal, int database);
