import json


def test_a_release_is_loaded_once_and_its_changes_are_printed(streamer, mesh_file, tmp_path):
    def load(*arguments):
        return streamer("mesh", "load", *arguments, "--state", tmp_path / "state").stdout

    old = mesh_file("old.xml", D000001="Aspirin", D000002="Gone")
    new = mesh_file("new.xml", D000001="[b]Renamed[/b]", D000003="New")
    assert json.loads(load(old, "--json"))["added"] == {"D000001": "Aspirin", "D000002": "Gone"}
    assert load(new).splitlines() == [
        "added    D000003    New",
        "renamed  D000001    Aspirin -> [b]Renamed[/b]",
        "deleted  D000002    Gone",
        "Descriptors: 1 added, 1 renamed, 1 deleted.",
    ]
    assert "nothing changed" in load(new)
    assert "--state" in streamer("mesh", "load", new, fails=True).stderr
