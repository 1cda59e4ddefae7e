"""`python -m randommachines` runs the example from R's manual."""

from randommachines import brier_score, predict, randomMachines, set_seed, sim_class


def run_example() -> None:
    set_seed(42)
    sim_data = sim_class(n=75)
    sim_new = sim_class(n=75)
    rm_mod_prob = randomMachines("y ~ .", train=sim_data)
    rm_mod_label = randomMachines("y ~ .", train=sim_data, prob_model=False)
    y_hat = predict(rm_mod_label, sim_new)

    brier = brier_score(predict(rm_mod_prob, sim_new), sim_new["y"], levels=["A", "B"])
    accuracy = (y_hat == sim_new["y"]).mean()
    print(f"{rm_mod_prob}\nBrier score on 75 new rows: {brier:.3f}\n")
    print(f"{rm_mod_label}\nAccuracy on 75 new rows: {accuracy:.3f}")


if __name__ == "__main__":
    run_example()
