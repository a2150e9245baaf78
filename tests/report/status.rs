//! `memrezz status`.

use crate::project::{CAMPAIGN, project};
use crate::support::{assert_has, wait_until};

#[test]
fn the_figures_are_those_of_all_instances() {
    let project = project();
    project.expect(1, CAMPAIGN);
    let text = project.expect(0, "memrezz status out");
    assert_has(&text, &["stopped after", "6,000 at", "worker1", "1 bug\n", "overflow in parse"]);

    project.expect(0, "memrezz status out --json > status.json");
    let status = project.json("status.json");
    let finds = |index: usize| status["instances"][index]["store_finds"].as_u64().unwrap();
    assert!(finds(0) + finds(1) > 0);
    assert_eq!(status["total"]["store_finds"], finds(0) + finds(1));
    assert_eq!((&status["version"], &status["running"]), (&1.into(), &0.into()));
}

#[test]
fn an_instance_is_running_until_it_is_killed() {
    let project = project();
    project.expect(0, "memrezz-cc main.c parser.c -o target");
    let campaign = project.start("-o out -- ./target");
    wait_until(|| project.has_passed("out/default", "execs_done", 0));
    project.memrezz("status out").expect(0, "running for").and("1 of 1 instance");
    campaign.signal("KILL");
    project.memrezz("status out").expect(0, "stopped after");
}

#[test]
fn a_folder_without_a_campaign_is_refused() {
    let project = project();
    assert_has(&project.expect(2, "memrezz status ."), &["holds no campaign", "-o"]);
    assert_has(&project.expect(2, "memrezz report absent"), &["cannot read absent"]);
}
