"""whisper.cpp with the real whisper-tiny, on synthesised speech."""

import json
import shutil

import numpy as np
import pytest
from harness import asset, refusals, run

SENTENCE = "The library opens at 9 in the morning."
PROBABILITY_ERROR = 0.01


def test_transcription(server, tmp_path, record_property):
    if not shutil.which("flite"):
        pytest.skip("flite is missing: `make test` gets it")
    run(["flite", "-voice", "rms", "-t", SENTENCE, "-o", tmp_path / "speech.wav"])
    command = [asset("whisper/bin/whisper-cli"), "-m", asset("models/whisper-tiny.bin"), "-t", 1]
    command += ["-f", tmp_path / "speech.wav", "--beam-size", 1, "--no-fallback"]
    command += ["--audio-ctx", 256, "--output-json-full", "--output-file", tmp_path / "text"]

    def tokens_and_probabilities():
        (segment,) = json.loads((tmp_path / "text.json").read_text())["transcription"]
        assert segment["text"].strip() == SENTENCE
        return [t["id"] for t in segment["tokens"]], np.array([t["p"] for t in segment["tokens"]])

    record_property("family", "Whisper")
    record_property("features", "whisper.cpp, with the real whisper-tiny")
    run([*command, "--no-gpu"])
    their_tokens, theirs = tokens_and_probabilities()
    for flash_attention in ("--flash-attn", "--no-flash-attn"):
        log = server.run([*command, flash_attention], graphs=10).stderr
        our_tokens, ours = tokens_and_probabilities()
        assert refusals(log) == []  # whisper.cpp logs no splits, but only these would cause any.
        assert our_tokens == their_tokens
        assert np.abs(ours - theirs).max() < PROBABILITY_ERROR
