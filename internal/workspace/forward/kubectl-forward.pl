#!/usr/bin/env perl
# Passes a local port on to a Service. It uses only the modules of Debian's perl-base.
use strict;
use warnings;
use File::Path 'make_path';
use Getopt::Long;
use IO::Socket::IP;
use POSIX 'setsid';

my $usage = <<'END';
kubectl forward [-n NAMESPACE] SERVICE [[LOCAL_PORT:]PORT]   passes a local port on to a Service, also after restarts
kubectl forward --stop LOCAL_PORT                            ends that
kubectl forward                                              lists the ports
END
# Each forward that the owner has made is a link here, from its local port to HOST:PORT.
my $kept = "$ENV{HOME}/.config/kubectl-forward";

sub copy {
  my ($from, $to) = @_;
  while (sysread $from, my $data, 65536) {
    print {$to} $data or last;
  }
  shutdown $to, 1;
}

# The name is looked up for each connection, so the Service may come later.
sub relay {
  my ($client, $target) = @_;
  my $service = IO::Socket::IP->new(PeerHost => $target, Timeout => 10) or return;
  setsockopt $_, Socket::IPPROTO_TCP(), Socket::TCP_NODELAY(), 1 for $client, $service;
  setsockopt $service, SOL_SOCKET, SO_KEEPALIVE, 1;
  (fork // return) ? copy($client, $service) : copy($service, $client);
}

sub listen_on {
  my ($port) = @_;
  return IO::Socket::IP->new(LocalHost => '127.0.0.1', LocalPort => $port, Listen => 128, ReuseAddr => 1, Timeout => 1);
}

# serve leaves a process that accepts connections for as long as wanted says so.
sub serve {
  my ($listener, $target, $wanted) = @_;
  return if fork // die "Cannot start a process: $!\n";
  setsid;
  open STDIN, '<', '/dev/null';
  open STDOUT, '>', '/dev/null';
  open STDERR, '>', '/dev/null';
  local $0 = "kubectl-forward $target";
  local @SIG{qw(CHLD PIPE)} = ('IGNORE') x 2;
  while ($wanted->()) {
    my $client = $listener->accept or next;
    next if fork // next;
    close $listener;
    relay($client, $target);
    last;
  }
  exit;
}

sub kept_ports { return sort { $a <=> $b } map { m{/(\d+)$} } glob "'$kept'/*" }

sub serve_kept {
  my ($listener, $port) = @_;
  my $target = readlink "$kept/$port";
  serve($listener, $target, sub { (readlink("$kept/$port") // '') eq $target });
}

sub resume {
  for (@_) {
    my ($port, $target) = split /=/;
    serve(listen_on($port) // die("Port $port cannot be opened for $target: $@\n"), $target, sub { 1 });
  }
  for my $port (kept_ports()) {
    my $listener = listen_on($port);
    $listener ? serve_kept($listener, $port) : warn "Port $port cannot be opened: $@\n";
  }
}

sub kubectl {
  open my $output, '-|', 'kubectl', @_ or die "Cannot run kubectl: $!\n";
  my $text = join '', <$output>;
  return close $output ? $text : '';
}

sub add {
  my ($namespace, $service, $ports) = @_;
  $service =~ s{^(svc|services?)/}{};
  $namespace ||= kubectl(qw(config view --minify --output jsonpath={..namespace})) || 'default';
  /^[a-z0-9][-a-z0-9]*$/ or die "\"$_\" is not the name of a Service or a namespace.\n" for $service, $namespace;
  $ports ||= kubectl('get', 'service', $service, '--namespace', $namespace, '--output', 'jsonpath={.spec.ports[0].port}')
    or die "Name the port, as in: kubectl forward $service 80\n";
  my ($local, $port) = $ports =~ /^(?:([1-9]\d*):)?([1-9]\d*)$/ or die "\"$ports\" is not PORT or LOCAL_PORT:PORT.\n";
  $local //= $port < 1024 ? 8000 + $port : $port;
  $_ < 65536 or die "$_ is too large for a port.\n" for $local, $port;
  my $target = "$service.$namespace.svc:$port";
  my $earlier = readlink "$kept/$local";
  die "Port $local leads to $earlier. End that with: kubectl forward --stop $local\n" if $earlier && $earlier ne $target;
  if (my $listener = listen_on($local)) {
    make_path $kept;
    $earlier or symlink $target, "$kept/$local" or die "Cannot write $kept/$local: $!\n";
    serve_kept($listener, $local);
  } elsif (!$earlier) {
    die "Port $local cannot be opened ($@). Choose another, as in: kubectl forward $service LOCAL_PORT:$port\n";
  }
  print "Port $local leads to $target. Open it from the workspace's page, under its ports.\n";
}

sub stop {
  my ($port) = @_;
  unlink "$kept/$port" or die "Port $port is not forwarded.\n";
  # The process notices within a second.
  for (1 .. 20) {
    last if listen_on($port);
    select undef, undef, undef, 0.1;
  }
}

GetOptions('namespace|n=s' => \my $namespace, 'stop=i' => \my $stop, 'resume' => \my $resume, 'help|h' => \my $help) or die $usage;
if    ($help)         { print $usage }
elsif ($resume)       { resume(@ARGV) }
elsif (defined $stop) { stop($stop) }
elsif (@ARGV > 2)     { die $usage }
elsif (@ARGV)         { add($namespace, @ARGV) }
else                  { print "$_\t", readlink("$kept/$_"), "\n" for kept_ports() }
