rule lottery_scam
{
    strings:
        $claim = "You have won the lottery" nocase
    condition:
        $claim
}
