/* Starting an agent again in the conversation that it had, by the keys of its profile. */
#pragma once

#include "session/config/settings.h"

enum conversation_use { CONVERSATION_RESUME, CONVERSATION_FORK };

/* Whether the profile knows how to do that with this command. */
bool conversation_known(const struct settings *settings, enum conversation_use use,
			const struct strv *command);

/*
 * If it does, rewrites the command of the session with that record: its options stay, and its first
 * prompt goes. Returns whether there was a conversation to go on with. If there was none, a fork
 * keeps its prompt.
 */
bool conversation_command(const struct settings *settings, const json_t *record,
			  enum conversation_use use, struct strv *command);

/* Notes in a record that the agent is in this conversation. False if that changes nothing. */
bool conversation_note(json_t *record, const char *id);

/* The same for a model's answer, which has just ended. False if the agent has ids instead. */
bool conversation_note_answer(const struct settings *settings, json_t *record);

/* Gives the record of a new run the conversation of the last. */
void conversation_inherit(const struct settings *settings, json_t *record, const json_t *last);

/* The index of the first prompt in an agent's command, or 0 if it has none. */
size_t conversation_prompt(const struct settings *settings, const struct strv *command);

/* Makes that text the command's first prompt. False if it has to be typed in instead. */
bool conversation_set_prompt(const struct settings *settings, struct strv *command,
			     const char *text);
