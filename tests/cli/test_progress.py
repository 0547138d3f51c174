from gapmeter import Progress
from gapmeter.cli.progress import Stage, working


def test_a_stage_fills_its_part_of_the_bar_and_an_unknown_one_keeps_its_place():
    with working("read", {"fit": Stage("Fitting", 0.2, 0.6)}) as bar:
        bar(Progress("read", 1.0))
        bar(Progress("fit", 0.5), "DART: ", (0.5, 1.0))
        (task,) = bar.display.tasks
        assert (task.description, round(task.completed, 9)) == ("DART: Fitting", 0.7)
        bar(Progress("new", 1.0))
        assert (task.description, round(task.completed, 9)) == ("New", 0.7)


def test_a_pipe_gets_warnings_at_once_and_nothing_on_standard_output(capsys):
    with working("read", {"slow": Stage("Replaying slowly", is_warning=True)}) as bar:
        bar(Progress("replay", 0.0))
        bar(Progress("slow", 0.0))
        print("from a policy")
    assert capsys.readouterr() == ("", "Replaying slowly\nfrom a policy\n")
