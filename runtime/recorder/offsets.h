/* The layouts that gates_x86_64.S relies on. record.c checks each against its structure. */
#pragma once

#define SETTINGS_IS_QUICK 1
#define SETTINGS_KEY_BITS 4
#define SETTINGS_EXPOSED 8

#define ACCESS_FIRST 0
#define ACCESS_STARTS 16
#define ACCESS_TAG 24
#define ACCESS_SIZE 28

#define RECORDER_OUTDATED 0x80
#define RECORDER_LANE_OF 0x2800
#define RECORDER_CLOCK 0x5000
#define RECORDER_LANES 0x5100
#define RECORDER_EVENTS 0x8000
#define OUTDATED_FLAGS 4096
#define LANE_OF_BITS 11

#define LANE_SHIFT 8
#define LANE_HOLDER 0
#define LANE_WRITTEN 8
#define LANE_EVENTS 2048
#define EVENTS_SHIFT 16

/*
 * A thread that holds a lane keeps this mark on its stack, and the lane's `holder` is the mark's
 * address. A mark that has been overwritten shows that the lane was abandoned.
 */
#define MARK 0x6c616e65
#define THREAD_HASH 0x61c88647
